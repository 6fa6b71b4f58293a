package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk/store"
)

// farWaiter is a store that awaits the departure of one claim.
type farWaiter struct {
	*testing.T
	server *redisserver.Server
	store  *redisstore.Store
	other  store.Lease
	ahead  store.Claim
	done   chan error
}

func newFarWaiter(t *testing.T, ttl time.Duration) *farWaiter {
	server := redisserver.Start(t)
	w := &farWaiter{T: t, server: server, store: eagerStore(t, server.Admin), done: make(chan error, 1)}
	w.other = grant(t, w.store, "other", ttl)
	w.ahead = join(t, w.other, exclusive(orderLock, 1))
	return w
}

func (w *farWaiter) await() {
	mine := join(w.T, grant(w.T, w.store, "waiter", time.Hour), exclusive(orderLock, 1))
	ctx, cancel := context.WithTimeout(w.Context(), testenv.Patience)
	w.Cleanup(cancel)
	go func() { w.done <- w.store.AwaitDeparture(ctx, mine, []store.Claim{w.ahead}) }()
}

func TestAWaiterFarBackHearsOnlyOfTheClaimsThatItWatches(t *testing.T) {
	t.Parallel()
	w := newFarWaiter(t, time.Hour)
	w.await()
	testenv.Eventually(t, "the lease ahead to be told that it is watched", func() bool {
		return w.server.Admin.HGet(t.Context(), claimsOf(w.other), "watched").Val() == "1"
	})
	if n := subscriptions(t, w.server); n != 0 {
		t.Errorf("the waiter listens to %d queues", n)
	}

	// The waiter's spot check would find the departure too, so the test listens for the message itself.
	listener := w.server.Admin.PSubscribe(t.Context(), "*left:*")
	defer listener.Close()
	_, err := listener.Receive(t.Context())
	testenv.Check(t, err)
	testenv.Check(t, w.other.Remove(t.Context(), w.ahead))
	testenv.Check(t, <-w.done)
	heard, err := listener.ReceiveTimeout(t.Context(), testenv.Patience)
	testenv.Check(t, err)
	if want := fmt.Sprintf("left:%d: -%[1]d", w.ahead.Token); !strings.Contains(fmt.Sprint(heard), want) {
		t.Errorf("got %v, want %s", heard, want)
	}
}

func TestAWaiterBehindAClientOfTheFirstReleaseListensToTheQueue(t *testing.T) {
	t.Parallel()
	w := newFarWaiter(t, time.Hour)
	testenv.Check(t, w.server.Admin.HDel(t.Context(), claimsOf(w.other), "watched").Err())
	w.await()
	testenv.Eventually(t, "a subscription to the queue", func() bool { return subscriptions(t, w.server) == 1 })
	testenv.Check(t, w.other.Remove(t.Context(), w.ahead))
	testenv.Check(t, <-w.done)
}

func TestAWaiterFarBackEndsAnExpiredLeaseAhead(t *testing.T) {
	t.Parallel()
	w := newFarWaiter(t, time.Second)
	w.await()
	testenv.Check(t, <-w.done)
	if n := w.server.Admin.Exists(t.Context(), claimsOf(w.other)).Val(); n != 0 {
		t.Error("the wait ended while the lease ahead lived")
	}
}

func TestAWaiterFarBackGetsPastALeaseThatWasDeletedByHand(t *testing.T) {
	t.Parallel()
	w := newFarWaiter(t, time.Hour)
	w.await()
	testenv.Eventually(t, "the lease ahead to be told that it is watched", func() bool {
		return w.server.Admin.HGet(t.Context(), claimsOf(w.other), "watched").Val() == "1"
	})
	testenv.Check(t, w.server.Admin.Del(t.Context(), claimsOf(w.other)).Err())
	testenv.Check(t, <-w.done)
}

func TestAClaimInALongQueueIsToldItsLength(t *testing.T) {
	t.Parallel()
	const length = 100
	l := grant(t, eagerStore(t, redisserver.Start(t).Admin), "crowd", time.Hour)
	for id := store.ClaimID(1); id <= length+1; id++ {
		placed, err := l.Enqueue(t.Context(), exclusive(orderLock, id), store.EnqueueOptions{Peek: id%2 == 0})
		testenv.Check(t, err)
		if id >= length && placed.Length != int(id) {
			t.Errorf("claim %d was told of %d", id, placed.Length)
		}
	}
}
