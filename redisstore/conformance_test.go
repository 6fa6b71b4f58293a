package redisstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hook changes how a client's commands are sent.
type hook func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error

func (h hook) ProcessHook(send redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h(ctx, cmd, send) }
}

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func connect(t *testing.T, options redis.UniversalOptions) redis.UniversalClient {
	client := redis.NewUniversalClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func addresses(servers ...*redisserver.Server) (all []string) {
	for _, s := range servers {
		all = append(all, s.Address)
	}
	return all
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, deploy := range map[string]func(*testing.T) redis.UniversalClient{
		"one server, as a user who is limited to the prefix": func(t *testing.T) redis.UniversalClient {
			server := redisserver.Start(t, "user coco on >word ~coco:* &* +@all -@dangerous +info")
			return connect(t, redis.UniversalOptions{Addrs: addresses(server), Username: "coco", Password: "word"})
		},
		"Sentinel": func(t *testing.T) redis.UniversalClient {
			return connect(t, redis.UniversalOptions{Addrs: addresses(redisserver.StartPair(t).Sentinel), MasterName: redisserver.MasterName})
		},
		"Cluster, over RESP2": func(t *testing.T) redis.UniversalClient {
			return connect(t, redis.UniversalOptions{Addrs: addresses(redisserver.StartCluster(t)...), Protocol: 2})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := deploy(t)
			storetest.Run(t, storetest.Config{Open: func(t *testing.T, namespace string) store.Store {
				s, err := redisstore.New(client,
					redisstore.WithPrefix("coco:"+namespace), redisstore.WithMaxLease(time.Hour), redisstore.WithoutRestartWait())
				if err != nil {
					t.Fatal(err)
				}
				return s
			}})
		})
	}
}
