package memstore_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func TestFaultsStrikeHoldersAndSpareWaiters(t *testing.T) {
	for name, c := range map[string]struct {
		strike func(*memstore.Store, store.Kind, string) int
		// claims and notices are what the holders' lease is left with.
		claims, notices int
		renewal         error
	}{
		"Lose":     {strike: (*memstore.Store).Lose, claims: 3, notices: 2},
		"TakeAway": {strike: (*memstore.Store).TakeAway, claims: 1},
		"Revoke":   {strike: (*memstore.Store).Revoke, renewal: store.ErrNoLease},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, ctx := memstore.New(quiet), t.Context()
				holders, waiters := grant(t, s), grant(t, s)
				for i, lease := range []store.Lease{holders, holders, waiters} {
					permit := claimOn(store.KindSemaphore, "job", i+1)
					permit.Limit = 2
					is(t, enqueue(t, lease, permit), nil)
				}
				is(t, enqueue(t, holders, claimOn(store.KindLock, "job", 9)), nil)
				notices := make(chan store.Eviction, 9)
				go func() { _ = s.WatchEvictions(ctx, holders.ID(), func(e store.Eviction) { notices <- e }) }()

				if none, both := c.strike(s, store.KindSemaphore, "other"), c.strike(s, store.KindSemaphore, "job"); none != 0 || both != 2 {
					t.Errorf("struck %d and %d holders, want 0 and 2", none, both)
				}
				synctest.Wait()
				is(t, holders.Renew(ctx), c.renewal)
				left, _ := holders.Claims(ctx)
				spared, _ := waiters.Claims(ctx)
				if len(left) != c.claims || len(notices) != c.notices || len(spared) != 1 {
					t.Errorf("the holders have %d claims and %d notices, and the waiter %d claims", len(left), len(notices), len(spared))
				}
			})
		})
	}
}

func TestOfflineFailsEverythingWhileLeasesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := memstore.New(quiet), t.Context()
		lease, c := grant(t, s), claimOn(store.KindLock, "job", 1)
		watch := make(chan error)
		go func() { watch <- s.WatchQueue(ctx, c.Resource, func(store.Change) {}) }()
		synctest.Wait()

		s.GoOffline()
		for _, err := range append(everyCall(ctx, s), <-watch, lease.Renew(ctx), enqueue(t, lease, c), lease.Remove(ctx, c),
			errOf(lease.Claims(ctx)), lease.RecordRun(ctx, c, "monday", time.Hour), lease.Close(ctx, store.Clean)) {
			is(t, err, memstore.ErrOffline)
		}
		time.Sleep(time.Hour)
		s.GoOnline()
		is(t, lease.Renew(ctx), store.ErrNoLease)
	})
}

// This is the test that docs/testing.md shows.
func TestWorkStopsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := memstore.New()
		coco, err := sdk.New(st)
		if err != nil {
			t.Fatal(err)
		}
		defer coco.Close()

		start := time.Now()
		err = coco.Lock("export").Do(t.Context(), func(ctx context.Context) error {
			st.GoOffline()
			<-ctx.Done()
			return nil
		})
		if !errors.Is(err, sdk.ErrLost) || time.Since(start) != 24*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestALeasesClaimsLeaveInOneChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memstore.New(quiet)
		lease, holder := grant(t, s), claimOn(store.KindLock, "job", 1)
		is(t, enqueue(t, lease, holder), nil)
		is(t, enqueue(t, lease, claimOn(store.KindLock, "job", 2)), nil)
		changes := make(chan store.Change, 3)
		go func() { _ = s.WatchQueue(t.Context(), holder.Resource, func(c store.Change) { changes <- c }) }()
		<-changes
		s.Revoke(store.KindLock, "job")
		if left := (<-changes).Left; len(left) != 2 {
			t.Errorf("%d claims left, want the holder and the waiter", len(left))
		}
	})
}
