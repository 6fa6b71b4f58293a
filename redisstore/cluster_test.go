package redisstore_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func clusterStore(t *testing.T, nodes []*redisserver.Server) *redisstore.Store {
	t.Helper()
	return eagerStore(t, connect(t, redis.UniversalOptions{Addrs: addresses(nodes...)}))
}

// move is the store's slot on its way to another node.
type move struct {
	t        *testing.T
	slot     int
	from, to *redisserver.Server
}

// slotOwner returns the store's slot, and the index of the node that has it at first.
func slotOwner(t *testing.T, nodes []*redisserver.Server) (slot, owner int) {
	slot = int(nodes[0].Admin.ClusterKeySlot(t.Context(), root).Val())
	return slot, slot * len(nodes) / 16384
}

func beginMove(t *testing.T, nodes []*redisserver.Server) move {
	slot, owner := slotOwner(t, nodes)
	m := move{t, slot, nodes[owner], nodes[(owner+1)%len(nodes)]}
	m.set(m.to, "IMPORTING", m.from)
	m.set(m.from, "MIGRATING", m.to)
	return m
}

func (m move) set(on *redisserver.Server, state string, node *redisserver.Server) {
	testenv.Check(m.t, on.Admin.Do(m.t.Context(), "CLUSTER", "SETSLOT", m.slot, state, node.Admin.ClusterMyID(m.t.Context()).Val()).Err())
}

func (m move) carry(key string) {
	testenv.Check(m.t, m.from.Admin.Do(m.t.Context(), "MIGRATE", "127.0.0.1", m.to.Number, key, 0, patience.Milliseconds(), "REPLACE").Err())
}

func (m move) finish() {
	for _, key := range m.from.Admin.ClusterGetKeysInSlot(m.t.Context(), m.slot, 1000).Val() {
		m.carry(key)
	}
	m.set(m.to, "NODE", m.to)
	m.set(m.from, "NODE", m.to)
}

// callOff brings these keys back, and leaves any others that were carried.
func (m move) callOff(keys ...string) {
	testenv.Check(m.t, m.from.Admin.Do(m.t.Context(), "CLUSTER", "SETSLOT", m.slot, "STABLE").Err())
	for _, key := range keys {
		move{m.t, m.slot, m.to, m.from}.carry(key)
	}
	testenv.Check(m.t, m.to.Admin.Do(m.t.Context(), "CLUSTER", "SETSLOT", m.slot, "STABLE").Err())
}

func TestALatchKeepsItsCountWhileItsSlotMoves(t *testing.T) {
	t.Parallel()
	nodes := redisserver.StartCluster(t)
	pod := newPod(t, clusterStore(t, nodes))
	testenv.Check(t, pod.Ping(t.Context()))
	m := move{}
	for i, step := range []func(){
		func() {}, func() { m = beginMove(t, nodes) }, func() { m.carry(root + "meta") }, func() { m.carry(root + "latch:job") }, func() { m.finish() },
	} {
		step()
		latch, err := pod.Latch(t.Context(), "job", 9, time.Hour)
		testenv.Check(t, err)
		testenv.Check(t, latch.CountDown(t.Context()))
		if left, err := latch.Count(t.Context()); left != 8-i {
			t.Fatalf("after step %d: got the count %d and %v", i, left, err)
		}
	}
}

func TestAMoveThatIsCalledOffStrandsNoClaim(t *testing.T) {
	t.Parallel()
	nodes := redisserver.StartCluster(t)
	s := clusterStore(t, nodes)
	live, ending := grant(t, s, "live", time.Hour), grant(t, s, "ending", time.Hour)
	kept := join(t, live, exclusive(job, 1))
	join(t, ending, exclusive(job, 1))
	m := beginMove(t, nodes)
	testenv.Check(t, ending.Close(t.Context(), store.Lost))
	testenv.Check(t, live.Renew(t.Context()))
	m.callOff()
	if queue, err := s.Queue(t.Context(), job); len(queue.Claims) != 1 || queue.Claims[0].Token != kept.Token {
		t.Errorf("got %+v and %v", queue, err)
	}
	if left, err := s.LeaseLeft(t.Context(), live.ID()); left == 0 {
		t.Errorf("the renewed lease has no expiry: %v", err)
	}
}

func TestARemovalFailsWhileItsQueueIsOnAnotherNode(t *testing.T) {
	t.Parallel()
	nodes, ctx := redisserver.StartCluster(t), t.Context()
	s := clusterStore(t, nodes)
	l := grant(t, s, "holder", time.Hour)
	c := join(t, l, exclusive(job, 1))
	m := beginMove(t, nodes)
	m.carry(jobQueue)
	// The first removal must leave the claim listed, or the second would not look for it.
	for range 2 {
		if err := l.Remove(ctx, c); err == nil || errors.Is(err, store.ErrNoClaim) {
			t.Errorf("got %v, though the claim is still queued", err)
		}
	}
	m.callOff(jobQueue)
	testenv.Check(t, l.Remove(ctx, c))
	wantEmpty(t, s, job)
}

func TestAHolderIsToldThatItsQueueWasLeftOnAnotherNode(t *testing.T) {
	t.Parallel()
	nodes := redisserver.StartCluster(t)
	s := clusterStore(t, nodes)
	held := take(t, newPod(t, s, sdk.WithLease(3*time.Second)).Lock("job")).Context()
	m := beginMove(t, nodes)
	m.carry(jobQueue)
	m.callOff()
	select {
	case <-held.Done():
	case <-time.After(patience):
	}
	testenv.Fails(t, context.Cause(held), sdk.ErrLost)
}
