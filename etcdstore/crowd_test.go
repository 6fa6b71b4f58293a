package etcdstore_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// turnSpy shows which claim a client is waiting on.
type turnSpy struct {
	*etcdstore.Store
	ahead atomic.Int64
}

func (s *turnSpy) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (bool, error) {
	s.ahead.Store(ahead.Token)
	return s.Store.AwaitTurn(ctx, mine, ahead)
}

// crowd is a holder and more waiters than follow a whole queue, each on a client of its own.
type crowd struct {
	*cluster
	holder  *sdk.Hold
	pods    []*sdk.Client
	waiters []*queuer
	// claims are the waiters' first ones.
	claims []store.Claim
}

// newCrowd returns once every waiter watches the claim ahead of it and no other.
func newCrowd(c *cluster, name string) *crowd {
	cr := &crowd{cluster: c, holder: c.take(c.pod().Lock(name))}
	spies := make([]*turnSpy, 10)
	for i := range spies {
		spies[i] = &turnSpy{Store: c.storeOn(c.Client)}
		cr.pods = append(cr.pods, c.podOn(spies[i]))
		cr.waiters = append(cr.waiters, c.line(cr.pods[i], name))
	}
	claims := c.claims(name)
	for i, spy := range spies {
		c.eventually("a waiter watches its predecessor", func() bool { return spy.ahead.Load() == claims[i].Token })
	}
	cr.claims = claims[1:]
	return cr
}

// serves checks that exactly these waiters enter next, one at a time and in this order.
func (cr *crowd) serves(order ...int) {
	cr.Helper()
	var waiting []*queuer
	for _, i := range order {
		waiting = append(waiting, cr.waiters[i])
	}
	cr.keptOut(waiting...)
	for len(waiting) > 0 {
		cr.ok(cr.holder.Release())
		next := cr.granted(waiting[0])
		cr.require(next.Token() > cr.holder.Token(), "the token %d follows %d", next.Token(), cr.holder.Token())
		cr.holder, waiting = next, waiting[1:]
		cr.require(!slices.ContainsFunc(waiting, (*queuer).returned), "a waiter entered out of turn")
	}
}

// No renewal comes during these cases, so only the watches can move the queue.
func TestACrowdThatWatchesPredecessors(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	for name, test := range map[string]func(*crowd){
		"some give up": func(cr *crowd) {
			for _, i := range []int{0, 4, 5, 9} {
				cr.waiters[i].cancel()
				<-cr.waiters[i].done
				cr.is(cr.waiters[i].err, sdk.ErrInterrupted)
			}
			cr.ok(cr.pods[7].Close())
			cr.serves(1, 2, 3, 6, 8)
		},
		"one in the middle loses its lease": func(cr *crowd) {
			cr.revoke(cr.claims[4].Lease)
			cr.serves(0, 1, 2, 3, 5, 6, 7, 8, 9, 4)
		},
		"the first loses its lease, and its neighbour gives up": func(cr *crowd) {
			cr.revoke(cr.claims[0].Lease)
			cr.waiters[1].cancel()
			cr.serves(2, 3, 4, 5, 6, 7, 8, 9, 0)
		},
		"a claim goes in the same revision as the one ahead": func(cr *crowd) {
			cr.do(clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpDelete(cr.claims[2].Key), clientv3.OpDelete(cr.claims[3].Key)}, nil))
			cr.waiters[2].cancel()
			cr.serves(0, 1, 4, 5, 6, 7, 8, 9, 3)
		},
		"the holder loses its lease": func(cr *crowd) {
			claim, err := cr.holder.FenceClaim()
			cr.ok(err)
			cr.revoke(claim.Lease)
			cr.holder = cr.granted(cr.waiters[0])
			cr.serves(1, 2, 3, 4, 5, 6, 7, 8, 9)
		},
		"the holder's client queues again in the same key": func(cr *crowd) {
			cr.serves(0, 1)
			cr.waiters[0] = cr.line(cr.pods[0], cr.claims[0].Resource.Name)
			cr.serves(2, 3, 4, 5, 6, 7, 8, 9, 0)
		},
	} {
		c.sub(name, func(c *cluster) { test(newCrowd(c, name)) })
	}
}
