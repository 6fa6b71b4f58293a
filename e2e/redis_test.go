package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk/store"
)

func deployRedis(t *testing.T) *deployment {
	server := redisserver.Start(t)
	restart := func(s strike) error {
		server.Kill()
		time.Sleep(s.length / 4)
		return server.Start()
	}
	d := redisDeployment(t, server.Admin, server)
	d.faults = append(d.faults,
		fault{"Redis frozen", func(s strike) error { return s.lasting(server.Freeze()) }},
		forgetting("Redis restarted empty", func(s strike) error { return errors.Join(server.Forget(), restart(s)) }),
		forgetting("Redis restarted from an old snapshot", func(s strike) error {
			err := server.Admin.Save(t.Context()).Err()
			time.Sleep(time.Second)
			return errors.Join(err, restart(s))
		}))
	return d
}

const cutOffMaster = "master cut off with a client"

func deploySentinel(t *testing.T) *deployment {
	pair := redisserver.StartPair(t)
	d := sentinelDeployment(t, pair)
	d.faults = append(d.faults, forgetting("failover to a replica that lags", func(s strike) error {
		thaw := pair.Replicas[0].Freeze()
		time.Sleep(s.length / 4)
		pair.Master.Kill()
		thaw()
		return pair.FailOver()
	}))
	return d
}

// sentinelDeployment gives the pods the master's name, and the server behind each address that the sentinel gives out.
func sentinelDeployment(t *testing.T, group *redisserver.Group) *deployment {
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redisserver.MasterName, SentinelAddrs: []string{group.Sentinel.Address}})
	t.Cleanup(func() { _ = client.Close() })
	d := redisDeployment(t, client, group.Sentinel)
	d.args = append(d.args, redisserver.MasterName)
	for _, m := range group.Members() {
		d.servers, d.args = append(d.servers, m.Address), append(d.args, m.Link.Address+"="+m.Address)
	}
	d.faults = append(d.faults, forgetting(cutOffMaster, func(s strike) error {
		// The victim does not hear of the failover, and so stays with the old master.
		toSentinel := s.victim.links[0]
		toSentinel.Set(proxy.Silent)
		defer toSentinel.Set(healthyLink)
		if err := group.CutOff(); err != nil {
			return err
		}
		time.Sleep(2 * lease) // The new master grants during the second of these.
		return group.Heal()
	}))
	return d
}

// One replica is covered by the run of every fault. Of two, one stays with the old master and acknowledges its writes.
func TestAMasterThatIsCutOffWithOneOfTwoReplicasGrantsNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t, sentinelDeployment(t, redisserver.StartGroup(t, 2, 1)), program(t, "pod", "e2e/internal/pod"))
	h.inflict(slices.DeleteFunc(slices.Clone(h.faults), func(f fault) bool { return f.name != cutOffMaster }), 1, func() bool { return false })
	h.verify()
}

func forgetting(name string, hit func(strike) error) fault {
	return fault{name, func(s strike) error {
		start := history.Now()
		err := hit(s)
		s.record.Add(history.Event{Kind: history.Amnesia, Start: start, End: history.Now()})
		time.Sleep(lease) // Nothing is granted meanwhile.
		return err
	}}
}

func redisDeployment(t *testing.T, admin *redis.Client, server *redisserver.Server) *deployment {
	st, err := redisstore.New(admin, redisstore.WithMaxLease(lease))
	testenv.Check(t, err)
	testenv.Check(t, st.Ping(t.Context()))
	root := strings.TrimSuffix(admin.Keys(t.Context(), "*meta").Val()[0], "meta")
	return &deployment{
		servers: []string{server.Address}, kind: "redis", args: []string{redisserver.Start(t).Address}, store: st,
		revoke: func(ctx context.Context, id store.LeaseID) error {
			return admin.Del(ctx, fmt.Sprintf("%sclaims:%d", root, id)).Err()
		},
		// The claim goes with no message, as if that were lost too.
		remove: func(ctx context.Context, c store.Claim) error {
			queue := root + "queue:lock:" + c.Resource.Name
			records, err := admin.LRange(ctx, queue, 0, -1).Result()
			for _, record := range records {
				if strings.HasPrefix(record, c.Key+" ") {
					err = admin.LRem(ctx, queue, 1, record).Err()
				}
			}
			return err
		},
		faults: []fault{{"subscribers dropped", func(s strike) (err error) {
			for end := time.Now().Add(s.length); err == nil && time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				err = admin.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err()
			}
			return err
		}}},
	}
}
