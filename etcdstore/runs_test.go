package etcdstore_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func TestRunsShareEtcdLeases(t *testing.T) {
	t.Parallel()
	const runs, keep = 300, 24 * time.Hour
	c := startCluster(t)
	l := c.lease(c.storeOn(c.Client), store.Owner{})
	claim := c.claimOn(l, 1, "job")
	var recording errgroup.Group
	recording.SetLimit(16)
	for i := range runs {
		recording.Go(func() error { return l.RecordRun(c.ctx, claim, fmt.Sprint(i), keep) })
	}
	c.ok(recording.Wait())

	onLease := map[int64]int{}
	for _, kv := range c.do(clientv3.OpGet(defaultRoot+"run/", clientv3.WithPrefix())).Get().Kvs {
		onLease[kv.Lease]++
	}
	c.require(len(onLease) <= 2+runs/100, "%d runs are on %d leases", runs, len(onLease))
	for id, n := range onLease {
		life, err := c.Client.TimeToLive(c.ctx, clientv3.LeaseID(id))
		c.ok(err)
		extra := time.Duration(life.GrantedTTL)*time.Second - keep
		c.require(n <= 100 && (n == 1 && extra == 0 || extra == time.Minute), "a lease of %d s has %d runs", life.GrantedTTL, n)
		c.revoke(store.LeaseID(id))
	}

	// The lease that still had room has been revoked with the others.
	c.ok(l.RecordRun(c.ctx, claim, "later", keep))
	done, err := c.storeOn(c.Client).RunDone(c.ctx, "job", "later")
	c.require(err == nil && done, "the run is not remembered (%v)", err)
}

func TestAForeignRunIsAnErrorUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s := c.storeOn(c.Client)
	pod := c.podOn(s)
	job := func(context.Context) error { return nil }
	for name, value := range foreignValues {
		key := defaultRoot + "run/job/" + name
		c.do(clientv3.OpPut(key, value))
		ran, err := pod.Once(c.ctx, "job", name, job)
		c.is(err, sdk.ErrUnavailable)
		c.require(!ran && strings.Contains(err.Error(), strconv.Quote(key)) && strings.Contains(err.Error(), "cocotop remove"),
			"the error does not name the key and the remedy: %v", err)

		c.ok(s.RemoveStray(c.ctx, key))
		ran, err = pod.Once(c.ctx, "job", name, job)
		c.require(err == nil && ran, "Once did not run (%v)", err)
	}
}

func TestOnlyWhatCannotBeReadIsRemovedAsAStray(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s := c.storeOn(c.Client)
	l := c.lease(s, store.Owner{})
	claim := c.claimOn(l, 1, "job")
	c.ok(l.RecordRun(c.ctx, claim, "monday", longLease))
	c.ok(s.Evict(c.ctx, claim, "stuck", false))
	latch, err := s.CreateLatch(c.ctx, "parts", 2, longLease)
	c.ok(err)
	_, err = s.CountDown(c.ctx, latch, "first")
	c.ok(err)
	c.do(clientv3.OpPut("/elsewhere", "junk"))
	c.do(clientv3.OpPut(defaultRoot+"queue/lock/job/junk", "junk"))
	before := c.everyKey()
	for _, kv := range before.Kvs {
		c.is(s.RemoveStray(c.ctx, string(kv.Key)), store.ErrNoStray)
	}
	c.is(s.RemoveStray(c.ctx, defaultRoot+"run/job/never"), store.ErrNoStray)

	// This one is mended between the read and the delete.
	key := defaultRoot + "run/job/tuesday"
	c.do(clientv3.OpPut(key, "junk"))
	racing := c.storeOn(c.txnHook(func(*pb.TxnRequest) { c.ok(l.RecordRun(c.ctx, claim, "tuesday", longLease)) }))
	c.is(racing.RemoveStray(c.ctx, key), store.ErrNoStray)
	c.require(c.everyKey().Count == before.Count+1, "a key has gone")
}
