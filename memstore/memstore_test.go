package memstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk/store"
)

func is(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got error %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func grant(tb testing.TB, s *memstore.Store) store.Lease {
	tb.Helper()
	lease, err := s.Grant(tb.Context(), store.Owner{}, time.Hour)
	is(tb, err, nil)
	return lease
}

func claimOn(kind store.Kind, name string, id int) store.Claim {
	return store.Claim{Resource: store.Resource{Kind: kind, Name: name}, ID: store.ClaimID(id), Weight: 1, Limit: 1}
}

func enqueue(tb testing.TB, lease store.Lease, c store.Claim) error {
	return errOf(lease.Enqueue(tb.Context(), c, store.EnqueueOptions{Peek: true}))
}

func TestNewSaysOnceThatItExcludesNothingAcrossProcesses(t *testing.T) {
	var log strings.Builder
	s := memstore.New(memstore.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	is(t, enqueue(t, grant(t, s), claimOn(store.KindLock, "a", 1)), nil)
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "excludes nothing across processes") {
		t.Errorf("logged %q", got)
	}
}

func TestABadOptionMakesEveryCallARefusal(t *testing.T) {
	for says, opt := range map[string]memstore.Option{
		"WithMaxEntries(0)":        memstore.WithMaxEntries(0),
		"WithCleanupInterval(-1s)": memstore.WithCleanupInterval(-time.Second),
		"WithLogger(nil)":          memstore.WithLogger(nil),
		"an option is nil":         nil,
	} {
		s, ctx := memstore.New(opt, quiet, memstore.WithMaxEntries(5)), t.Context()
		for _, err := range everyCall(ctx, s) {
			if !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want a refusal that says %q", err, says)
			}
		}
	}
}

func everyCall(ctx context.Context, s *memstore.Store) []error {
	var latch store.Latch
	return []error{
		s.Ping(ctx), errOf(s.Grant(ctx, store.Owner{}, time.Hour)), errOf(s.Queue(ctx, store.Resource{})),
		errOf(s.Owners(ctx, nil)), errOf(s.RunDone(ctx, "a", "1")),
		errOf(s.CreateLatch(ctx, "a", 1, time.Hour)), errOf(s.ReadLatch(ctx, "a")), errOf(s.CountDown(ctx, latch, "1")),
		errOf(s.FailLatch(ctx, latch, "")), s.DeleteLatch(ctx, latch),
		s.WatchQueue(ctx, store.Resource{}, nil), s.WatchLatch(ctx, latch, nil), s.WatchEvictions(ctx, 1, nil),
		errOf(s.AwaitTurn(ctx, store.Claim{}, store.Claim{})),
	}
}

func TestAFullStoreRefusesOnlyNewNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := memstore.New(quiet, memstore.WithMaxEntries(2), memstore.WithCleanupInterval(0)), t.Context()
		lease, job := grant(t, s), claimOn(store.KindOnce, "job", 1)
		is(t, enqueue(t, lease, job), nil)
		is(t, errOf(s.CreateLatch(ctx, "latch", 1, time.Minute)), nil)

		is(t, enqueue(t, lease, claimOn(store.KindLock, "new", 2)), store.ErrRefused)
		is(t, errOf(s.CreateLatch(ctx, "new", 1, time.Minute)), store.ErrRefused)
		is(t, errOf(s.CreateLatch(ctx, "latch", 1, time.Minute)), nil)
		is(t, enqueue(t, lease, claimOn(store.KindLatch, "latch", 3)), nil)
		waiter := claimOn(store.KindOnce, "job", 4)
		is(t, enqueue(t, lease, waiter), nil)

		is(t, lease.RecordRun(ctx, job, "monday", 2*time.Minute), nil)
		is(t, lease.RecordRun(ctx, job, "tuesday", 2*time.Minute), store.ErrRefused)
		is(t, errors.Join(lease.Remove(ctx, job), lease.Remove(ctx, waiter)), nil)

		// The latch and then the run expire, and each makes room for one name.
		for i := range 2 {
			c := claimOn(store.KindLock, fmt.Sprint("new", i), 5+i)
			time.Sleep(time.Minute - 1)
			is(t, enqueue(t, lease, c), store.ErrRefused)
			time.Sleep(time.Nanosecond)
			is(t, enqueue(t, lease, c), nil)
		}
	})
}

func TestTheDefaultLimitIsAHundredThousandNames(t *testing.T) {
	lease := grant(t, memstore.New(quiet))
	for i := range 100_000 {
		if err := enqueue(t, lease, claimOn(store.KindLock, fmt.Sprint(i), i+1)); err != nil {
			t.Fatal(err)
		}
	}
	is(t, enqueue(t, lease, claimOn(store.KindLock, "one more", math.MaxInt)), store.ErrRefused)
}

func TestCleanupFreesExpiredRecords(t *testing.T) {
	for every, wantFreed := range map[time.Duration]bool{time.Minute: true, time.Hour: false, 0: false} {
		synctest.Test(t, func(t *testing.T) {
			s := memstore.New(quiet, memstore.WithCleanupInterval(every))
			name := strings.Repeat("a", 1000)
			memory := weak.Make(unsafe.StringData(name))
			is(t, errOf(s.CreateLatch(t.Context(), name, 1, time.Second)), nil)
			time.Sleep(time.Minute)
			is(t, s.Ping(t.Context()), nil)
			runtime.GC()
			if freed := memory.Value() == nil; freed != wantFreed {
				t.Errorf("with the interval %v, freed = %t", every, freed)
			}
			runtime.KeepAlive(s)
		})
	}
}

func TestAClosedStoreIsKeptAliveByNoTimer(t *testing.T) {
	s := memstore.New(quiet)
	memory, lease := weak.Make(s), grant(t, s)
	latch, err := s.CreateLatch(t.Context(), "job", 1, time.Hour)
	is(t, err, nil)
	ctx, cancel := context.WithCancel(t.Context())
	is(t, s.WatchLatch(ctx, latch, func(store.Latch) { cancel() }), context.Canceled)
	is(t, lease.Close(t.Context(), store.Abandoned), nil)
	// A stopped timer may stay in the runtime's heap for a while.
	for deadline := time.Now().Add(time.Minute); memory.Value() != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the store is still reachable")
		}
		runtime.GC()
	}
}

func TestAWatcherThatFallsFarBehindGetsAFreshSnapshot(t *testing.T) {
	s := memstore.New(quiet)
	lease, stays := grant(t, s), claimOn(store.KindLock, "job", 1)
	ctx, cancel := context.WithCancel(t.Context())
	var changes []store.Change
	is(t, s.WatchQueue(ctx, stays.Resource, func(change store.Change) {
		if changes = append(changes, change); len(changes) > 1 {
			cancel()
			return
		}
		is(t, enqueue(t, lease, stays), nil)
		for i := range 2000 {
			c := claimOn(store.KindLock, "job", i+2)
			is(t, errors.Join(enqueue(t, lease, c), lease.Remove(ctx, c)), nil)
		}
	}), context.Canceled)
	if len(changes) != 2 || !changes[1].Reset || len(changes[1].Joined) != 1 {
		t.Errorf("got %d changes, and the second is %+v", len(changes), changes[1])
	}
}

// cycleBehind returns an Enqueue and a Remove behind this many claims.
func cycleBehind(tb testing.TB, ahead int) func() {
	lease, ctx := grant(tb, memstore.New(quiet)), tb.Context()
	for i := range ahead {
		is(tb, enqueue(tb, lease, claimOn(store.KindLock, "job", i+1)), nil)
	}
	c := claimOn(store.KindLock, "job", ahead+1)
	return func() {
		if err := errors.Join(errOf(lease.Enqueue(ctx, c, store.EnqueueOptions{Peek: true})), lease.Remove(ctx, c)); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestACycleAllocatesLittleHoweverLongTheQueue(t *testing.T) {
	for _, ahead := range []int{0, 10_000} {
		if got := testing.AllocsPerRun(500, cycleBehind(t, ahead)); got > 3 {
			t.Errorf("behind %d claims a cycle makes %v allocations, want at most 3", ahead, got)
		}
	}
}

func BenchmarkCycle(b *testing.B) {
	for _, ahead := range []int{0, 10_000} {
		b.Run(fmt.Sprint("ahead=", ahead), func(b *testing.B) {
			cycle := cycleBehind(b, ahead)
			b.ReportAllocs()
			for b.Loop() {
				cycle()
			}
		})
	}
}
