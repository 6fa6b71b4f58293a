package etcdstore_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/etcdcluster"
	"github.com/coco/coco/internal/testenv/secureetcd"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

func inNamespace(client *clientv3.Client, name string) *clientv3.Client {
	client.KV, client.Watcher = namespace.NewKV(client.KV, name), namespace.NewWatcher(client.Watcher, name)
	client.Lease = namespace.NewLease(client.Lease, name)
	return client
}

func startDebianEtcd(t *testing.T, flags ...string) *clientv3.Client {
	server, err := etcdcluster.StartStock(testenv.Program(t, "etcd", "etcd-server"), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server.Admin
}

var deployments = map[string]func(*testing.T) *clientv3.Client{
	"Debian's etcd":     func(t *testing.T) *clientv3.Client { return startDebianEtcd(t) },
	"etcd's gRPC proxy": func(t *testing.T) *clientv3.Client { return startCluster(t).throughProxy() },
	"client certificates, a role for the prefix, a namespace and 16 operations": func(t *testing.T) *clientv3.Client {
		server := secureetcd.Start(t, "team"+etcdstore.DefaultPrefix, func(cfg *embed.Config) { cfg.MaxTxnOps = 16 })
		return inNamespace(server.Connect(t, ""), "team")
	},
}

func TestConformanceOfDeployments(t *testing.T) {
	t.Parallel()
	for name, connect := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, storetest.Config{Open: opener(connect(t), etcdstore.DefaultPrefix)})
		})
	}
}

func TestAWaitOutlastsItsAuthToken(t *testing.T) {
	t.Parallel()
	const tokenLife = time.Second
	server := secureetcd.Start(t, etcdstore.DefaultPrefix, func(cfg *embed.Config) { cfg.AuthTokenTTL = uint(tokenLife.Seconds()) })
	c := clusterOf(t, &etcdtest.Server{Client: server.Connect(t, secureetcd.Writer)})
	holder, waiter := c.pod(), c.podOn(c.storeOn(server.Connect(t, secureetcd.Writer)))
	renewing := c.lease(c.storeOn(server.Connect(t, secureetcd.Writer)), store.Owner{})
	first, second := c.take(holder.Lock("first")), c.take(holder.Lock("second"))
	early := c.line(waiter, "first")
	// Using a token prolongs it, and etcd looks for old ones once a second.
	time.Sleep(tokenLife + 2*time.Second)
	c.ok(renewing.Renew(c.ctx))
	late := c.line(waiter, "second")
	c.keptOut(early, late)
	c.ok(first.Release())
	c.ok(second.Release())
	c.ok(c.granted(early).Release())
	c.ok(c.granted(late).Release())
}

func TestARoleWithoutTheRightIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	server := secureetcd.Start(t, etcdstore.DefaultPrefix)
	c := clusterOf(t, &etcdtest.Server{Client: server.Connect(t, secureetcd.Writer)})
	for _, pod := range []*sdk.Client{c.pod(etcdstore.WithPrefix("/other/")), c.podOn(c.storeOn(server.Connect(t, secureetcd.Reader)))} {
		_, err := pod.Lock("job").Acquire(c.ctx)
		c.is(err, sdk.ErrUnavailable)
		c.require(strings.Contains(err.Error(), "permission denied"), "the error does not name the cause: %v", err)
	}
}

func TestInspectionStaysInItsNamespace(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	inside := c.storeOn(inNamespace(c.NewClient(t), "team"))
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	var seen []string
	_ = inside.Inspect(ctx, func(u store.Update) {
		if u.Reset {
			c.take(c.pod().Lock("outside"))
			c.take(c.podOn(inside).Lock("inside"))
		}
		for _, claim := range u.Claims.Put {
			seen = append(seen, claim.Resource.Name)
			cancel()
		}
	})
	c.require(fmt.Sprint(seen) == "[inside]", "saw the claims %v", seen)
}

func TestAFullDatabase(t *testing.T) {
	t.Parallel()
	const quota = 4 << 20
	for name, connect := range map[string]func(*testing.T) *clientv3.Client{
		"Debian's etcd": func(t *testing.T) *clientv3.Client {
			return startDebianEtcd(t, fmt.Sprint("--quota-backend-bytes=", quota))
		},
		"embedded": func(t *testing.T) *clientv3.Client {
			return etcdtest.Start(t, func(cfg *embed.Config) { cfg.QuotaBackendBytes = quota }).Client
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := clusterOf(t, &etcdtest.Server{Client: connect(t)})
			holder := c.podOn(c.storeOn(c.Client), sdk.WithWatchdogInterval(20*time.Millisecond))
			kept, released := c.take(holder.Lock("kept")), c.take(holder.Lock("released"))
			next := c.line(c.pod(), "released")
			c.eventually("the database is full", func() bool {
				_, _ = c.Client.Put(c.ctx, "filler", strings.Repeat("x", quota/16))
				alarms, err := c.Client.AlarmList(c.ctx)
				return err == nil && len(alarms.Alarms) > 0
			})

			for _, pod := range []*sdk.Client{holder, c.pod()} {
				_, err := pod.Lock("new").Acquire(c.ctx)
				c.is(err, sdk.ErrUnavailable)
				c.require(strings.Contains(err.Error(), "quota"), "the error does not name the quota: %v", err)
			}
			findings, err := c.storeOn(c.Client).Health(c.ctx)
			c.require(slices.ContainsFunc(findings, func(f store.Finding) bool {
				return f.Severity == store.Failure && strings.Contains(f.Summary, "NOSPACE") && strings.Contains(f.Remedy, "disarm")
			}), "the health check gave %+v and %v", findings, err)
			c.ok(released.Release())
			c.ok(c.granted(next).Release())

			_, err = c.Client.Compact(c.ctx, c.do(clientv3.OpDelete("filler")).Del().Header.Revision, clientv3.WithCompactPhysical())
			c.ok(err)
			_, err = c.Client.Defragment(c.ctx, c.Client.Endpoints()[0])
			c.ok(err)
			_, err = c.Client.AlarmDisarm(c.ctx, &clientv3.AlarmMember{})
			c.ok(err)
			for _, name := range []string{"new", "released"} {
				c.ok(c.held(holder.Lock(name).Acquire(c.ctx)).Release())
			}
			c.ok(kept.Release())
		})
	}
}
