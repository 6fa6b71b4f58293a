package etcdstore_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/internal/testenv/secureetcd"
	"github.com/coco/coco/sdk/store"
)

const (
	day = 24 * time.Hour

	runValue      = `{"v":1,"token":8000,"at_ms":%d}`
	latchValue    = `{"v":1,"count":3,"expires_ms":%d}`
	evictionValue = `{"v":1,"lease":"161","claim":1,"at_ms":%d}`
	clientValue   = `{"v":1,"ttl_s":30,"started_ms":%d}`
	lossValue     = `{"v":1,"ttl_s":30,"started_ms":1,"lost_by_ms":%d}`
)

// plant writes a record with a time from long ago on a new lease, which is how it looks after an election.
func (c *cluster) plant(key, value string, ago, ttl time.Duration) clientv3.LeaseID {
	c.Helper()
	lease, err := c.Client.Grant(c.ctx, int64(ttl.Seconds()))
	c.ok(err)
	c.plantOn(lease.ID, key, value, ago)
	return lease.ID
}

func (c *cluster) plantOn(lease clientv3.LeaseID, key, value string, ago time.Duration) {
	c.Helper()
	c.do(clientv3.OpPut(defaultRoot+key, fmt.Sprintf(value, time.Now().Add(-ago).UnixMilli()), clientv3.WithLease(lease)))
}

func (c *cluster) has(key string) bool {
	c.Helper()
	return c.do(clientv3.OpGet(defaultRoot+key)).Get().Count > 0
}

func TestASweepRemovesWhatIsWellOverdueAndNothingElse(t *testing.T) {
	t.Parallel()
	server := secureetcd.Start(t, etcdstore.DefaultPrefix, func(cfg *embed.Config) { cfg.MaxTxnOps = 16 })
	c := clusterOf(t, &etcdtest.Server{Client: server.Connect(t, secureetcd.Writer)})
	// The writer's clock may have been behind by nearly this much.
	const skew = 50 * time.Minute
	records := []struct {
		key, value string
		ago, ttl   time.Duration
		goes       bool
	}{
		{"run/job/overdue", runValue, 2 * day, day, true},
		{"run/job/skewed", runValue, day + skew, day, false},
		{"run/job/kept-long", runValue, 20 * day, 30 * day, false},
		{"run/job/from-the-future", runValue, -2 * day, time.Hour, false},
		{"run/job/newer-format", `{"v":2,"at_ms":%d}`, 2 * day, day, false},
		{"latch/overdue", latchValue, 2 * time.Hour, day, true},
		{"latch/skewed", latchValue, skew, day, false},
		{"eviction/a1/1", evictionValue, 2 * day, day, true},
		{"eviction/a1/2", evictionValue, day + skew, day, false},
		{"client/a1", lossValue, 2 * day, day, true},
		{"client/a2", lossValue, day + skew, day, false},
		{"client/a3", clientValue, 30 * day, day, false},
		{"client/a4", clientValue, 30 * day, day, false},
		{"lease/a4", clientValue, 30 * day, day, false},
	}
	leases := map[string]clientv3.LeaseID{}
	for _, r := range records {
		leases[r.key] = c.plant(r.key, r.value, r.ago, r.ttl)
	}
	c.plantOn(leases["latch/overdue"], fmt.Sprintf("part/%x/first", int64(leases["latch/overdue"])), "%d", 0)
	for i := range 40 {
		c.plantOn(leases["run/job/skewed"], fmt.Sprint("run/shared/", i), runValue, 2*day)
	}

	c.ok(c.storeOn(c.Client).Sweep(c.ctx))
	for _, r := range records {
		life, err := c.Client.TimeToLive(c.ctx, leases[r.key])
		c.ok(err)
		c.require(c.has(r.key) != r.goes && (life.TTL < 0) == r.goes, "%s is there: %v, and its lease has %d s", r.key, c.has(r.key), life.TTL)
	}
	left := c.do(clientv3.OpGet(defaultRoot+"run/shared/", clientv3.WithPrefix())).Get().Count
	c.require(left == 0, "%d overdue runs are left on a shared lease", left)

	// A loss's day counts from when a sweep first finds it, and a live client is no loss.
	for key, lost := range map[string]bool{"client/a3": true, "client/a4": false} {
		kv := c.do(clientv3.OpGet(defaultRoot + key)).Get().Kvs[0]
		c.require(strings.Contains(string(kv.Value), "lost_by_ms") == lost && kv.Lease == int64(leases[key]), "%s is now %v", key, kv)
	}
}

func TestOneOfManyClientsSweeps(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var pages atomic.Int64
	client := c.interceptedClient(func(request any, send func() error) error {
		if read, ok := request.(*pb.RangeRequest); ok && strings.HasSuffix(string(read.Key), "/run/") {
			pages.Add(1)
		}
		return send()
	})
	var sweeping errgroup.Group
	for range 20 {
		s := c.storeOn(client)
		sweeping.Go(func() error { return s.Sweep(c.ctx) })
	}
	c.ok(sweeping.Wait())
	c.ok(c.storeOn(client).Sweep(c.ctx))
	c.require(pages.Load() == 1 && c.etcdLeases() == 1, "there were %d sweeps, which left %d leases", pages.Load(), c.etcdLeases())
	c.require(len(c.recall(c.storeOn(c.Client)).Strays) == 0, "the record of the sweep shows as junk")
}

func TestASweepOnlySamplesRunsThatAreNotDue(t *testing.T) {
	t.Parallel()
	const runs = 120
	c := startCluster(t)
	for i := range runs {
		c.plant(fmt.Sprint("run/job/", i), runValue, day/2, day)
	}
	leases := backlog(c.Client)
	c.ok(c.storeOn(c.Client).Sweep(c.ctx))
	c.require(leases.lookups.Load() < runs/2, "%d leases were looked up", leases.lookups.Load())
}

func TestAClientSweepsSoonAfterItsStartAndAfterAnElection(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s := c.electing(c.NewClient(t))
	l := c.lease(s, store.Owner{})
	for _, run := range []string{"run/job/at-start", "run/job/at-election"} {
		c.plant(run, runValue, 2*day, day)
		c.ok(l.Renew(c.ctx))
		c.ok(l.Renew(c.ctx))
		c.require(c.has(run), "a sweep began at once")
		s.PassSweepDelay()
		c.ok(l.Renew(c.ctx))
		c.eventually(run+" has gone", func() bool { return !c.has(run) })
		s.elect()
	}
}

func TestASweepHoldsUpNeitherRenewalsNorClose(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	client := c.NewClient(t)
	stuck := &stuckSweep{KV: client.KV, began: make(chan struct{})}
	client.KV = stuck
	s := c.storeOn(client)
	l := c.lease(s, store.Owner{})
	c.ok(l.Renew(c.ctx))
	s.PassSweepDelay()
	c.ok(l.Renew(c.ctx))
	<-stuck.began
	c.ok(l.Renew(c.ctx))
	c.ok(l.Close(c.ctx, store.Clean))
	c.is(stuck.ended, context.Canceled)
}

// stuckSweep never answers the first read of a sweep.
type stuckSweep struct {
	clientv3.KV
	began chan struct{}
	ended error
}

func (s *stuckSweep) Get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if !strings.HasSuffix(key, "/sweep") {
		return s.KV.Get(ctx, key, opts...)
	}
	close(s.began)
	<-ctx.Done()
	s.ended = ctx.Err()
	return nil, s.ended
}
