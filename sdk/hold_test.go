package sdk_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

type requestID struct{}

func TestAHoldsContextIsAChildOfTheAcquiringOne(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		ctx, cancel := context.WithTimeout(context.WithValue(b.Ctx, requestID{}, 7), time.Minute)
		defer cancel()
		h := b.Held(lock.Acquire(ctx))
		bound := h.Bind(b.Ctx)
		deadline, _ := h.Context().Deadline()
		b.True(h.Context().Value(requestID{}) == 7 && deadline.Sub(b.start) == time.Minute, "the hold's context is %v", h.Context())
		b.endsAt(h.Context(), time.Minute, context.DeadlineExceeded)

		b.at(time.Hour)
		b.OK(h.Err())
		b.OK(lock.Do(bound, rig.Nothing))
		child, cancelChild := context.WithCancel(bound)
		defer cancelChild()
		b.OK(h.Release())
		for _, ctx := range []context.Context{bound, child, h.Bind(b.Ctx)} {
			b.Ends(ctx, 0, sdk.ErrReleased)
			b.Is(ctx.Err(), context.Canceled)
		}
	})
}

func TestAContextFirstAskedForAfterALossHasEnded(t *testing.T) {
	bubble(t, func(b *bench) {
		h := b.Take(b.Pod().Lock("job", sdk.WithMaxHold(time.Second)))
		b.at(time.Second)
		b.Is(context.Cause(h.Context()), sdk.ErrLost)
		b.Is(context.Cause(h.Bind(b.Ctx)), sdk.ErrLost)
	})
}

func TestHoldFrom(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		finds := func(ctx context.Context, a rig.Acquirer, want *sdk.Hold) {
			b.Helper()
			got, ok := a.HoldFrom(ctx)
			b.True(got == want && ok == (want != nil), "HoldFrom gave %p, %t, want %p", got, ok, want)
		}
		lock, semaphore := pod.Lock("job"), pod.Semaphore("job", 2)
		outer := b.Take(lock)
		finds(outer.Context(), semaphore, nil)
		permit := b.Held(semaphore.Acquire(outer.Context()))
		inner := b.Held(lock.Acquire(permit.Context()))
		finds(permit.Context(), lock, outer)
		finds(inner.Context(), pod.Lock("job"), inner)
		finds(inner.Context(), semaphore, permit)
		finds(inner.Context(), pod.Lock("other"), nil)
		finds(inner.Context(), b.Pod().Lock("job"), nil)
		finds(sdk.WithoutHolds(inner.Context()), lock, nil)
		finds(b.Ctx, lock, nil)
	})
}

func TestAClaimRecordsTheHoldItWasMadeUnder(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		b.Held(pod.Lock("inner").Acquire(b.Take(pod.Lock("job")).Context()))
		outer := b.Claims(job)[0]
		rig.Equal(b.Rig, "the outer claim's Under", outer.Under, store.ClaimRef{})
		rig.Equal(b.Rig, "the inner claim's Under", b.Claims(rig.Lock("inner"))[0].Under, outer.Ref())
	})
}

func TestTryDo(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		for _, a := range []rig.Acquirer{pod.Lock("job"), pod.Semaphore("job", 1), pod.MultiLock([]string{"a", "b"})} {
			h := b.Take(a)
			ran, err := a.TryDo(b.Ctx, time.Second, func(context.Context) error { return errWork })
			b.True(!ran && err == nil, "TryDo of a busy resource gave %t, %v", ran, err)

			hasty, cancel := context.WithTimeout(b.Ctx, time.Second)
			ran, err = a.TryDo(hasty, time.Hour, rig.Nothing)
			cancel()
			rig.Equal(b.Rig, "ran", ran, false)
			b.Is(err, sdk.ErrInterrupted)

			b.OK(h.Release())
			// The function's own time-out must not pass for "busy".
			ran, err = a.TryDo(b.Ctx, 0, func(context.Context) error { return sdk.ErrTimeout })
			rig.Equal(b.Rig, "ran", ran, true)
			b.Is(err, sdk.ErrTimeout)
		}
	})
}

func TestDoLetsItsFunctionReleaseEarly(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		b.OK(lock.Do(b.Ctx, func(ctx context.Context) error {
			h, _ := lock.HoldFrom(ctx)
			b.OK(h.Release())
			b.Take(lock)
			return nil
		}))
		b.Queued(job, 1)
	})
}

func TestOneOfManyConcurrentReleasesSucceeds(t *testing.T) {
	bubble(t, func(b *bench) {
		h, results := b.Take(b.Pod().Lock("job")), make([]error, 8)
		b.Together(len(results), func(_ context.Context, i int) error { results[i] = h.Release(); return nil })
		succeeded := 0
		for _, err := range results {
			if err == nil {
				succeeded++
			} else {
				b.Is(err, sdk.ErrReleased)
			}
		}
		rig.Equal(b.Rig, "successful releases", succeeded, 1)
	})
}

func TestGuardLocksEachKeyApartAndReturnsTheResult(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		var factorial func(context.Context, int) (int, error)
		factorial = sdk.Guard(pod.Client, func(n int) string { return fmt.Sprint("parity:", n%2) },
			func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					return 1, nil
				}
				rest, err := factorial(ctx, n-1)
				return n * rest, err
			})
		got, err := factorial(b.Ctx, 5)
		b.OK(err)
		rig.Equal(b.Rig, "the result", got, 120)

		b.Take(pod.Lock("parity:1"))
		b.OK(rig.Err(factorial(b.Ctx, 0)))
		b.Is(rig.Err(factorial(b.Ctx, 1)), sdk.ErrTimeout)
	})
}

func TestReentryMakesNoStoreCall(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		write, read := b.Take(pod.MultiLock([]string{"a", "b"})), b.Take(pod.RWLock("c").Read())
		b.at(time.Second)
		before := pod.Link.Count()
		ctx := read.Bind(write.Context())
		for _, lock := range []*sdk.Lock{
			pod.Lock("a"), pod.Lock("a", sdk.WithLease(time.Hour)), pod.RWLock("b").Read(), pod.MultiLock([]string{"b", "a"}), pod.RWLock("c").Read(),
		} {
			ctx = b.Held(lock.Acquire(ctx)).Context()
			b.OK(lock.Do(ctx, rig.Nothing))
		}
		b.at(2 * time.Second)
		rig.Equal(b.Rig, "store calls", pod.Link.Count()-before, 0)
	})
}

func TestReentryKeepsTheFirstTimeLimit(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		outer := b.Take(pod.Lock("job", sdk.WithMaxHold(time.Minute)))
		b.at(time.Minute / 2)
		inner := b.Held(pod.Lock("job", sdk.WithMaxHold(time.Hour)).Acquire(outer.Context()))
		b.endsAt(inner.Context(), time.Minute, sdk.ErrLost)
	})
}

func TestSiblingsUnderOneHoldWaitInOrderUnderTheUsualRules(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job", sdk.WithWait(time.Hour))
		outer := b.Take(lock)
		var siblings []*rig.Work
		for range 4 {
			siblings = append(siblings, b.Work(func(ctx context.Context, fn func(context.Context) error) error {
				return lock.Do(outer.Bind(ctx), fn)
			}))
			b.Settle()
		}
		took, err := timed(func() error { return b.Attempt(outer.Context(), lock, time.Second) })
		b.Is(err, sdk.ErrTimeout)
		rig.Equal(b.Rig, "the wait", took, time.Second)
		siblings[1].Cancel()
		b.Is(siblings[1].Wait(), sdk.ErrInterrupted)
		b.OK(siblings[0].Finish(nil))
		siblings[2].Entered(0)
		siblings[3].KeptOut()
		b.mem.Lose(store.KindLock, "job")
		b.Is(siblings[3].Wait(), sdk.ErrLost)
	})
}

func TestAReleasedHoldNoLongerCounts(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		old := b.Take(lock)
		detached, cancel := context.WithCancel(context.WithoutCancel(old.Context()))
		defer cancel()
		b.OK(old.Release())
		next := b.Held(lock.TryAcquire(detached, 0))
		b.True(next.Token() > old.Token(), "the token %d follows %d", next.Token(), old.Token())
		b.Is(b.Attempt(detached, lock, 0), sdk.ErrTimeout)
	})
}

func uncontendedCycles(tb testing.TB) map[string]func() {
	c, err := sdk.New(memstore.New(quiet))
	if err != nil {
		tb.Fatal(err)
	}
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	tb.Cleanup(func() { check(c.Close()) })
	ctx, lock := tb.Context(), c.Lock("job")
	return map[string]func(){
		"Do": func() { check(lock.Do(ctx, rig.Nothing)) },
		"Acquire": func() {
			h, err := lock.Acquire(ctx)
			check(err)
			check(h.Release())
		},
	}
}

func TestAnUncontendedCycleAllocatesLittle(t *testing.T) {
	const most = 20
	for name, cycle := range uncontendedCycles(t) {
		if got := testing.AllocsPerRun(200, cycle); got > most {
			t.Errorf("a cycle of %s makes %v allocations, want at most %d", name, got, most)
		}
	}
}

func BenchmarkUncontendedCycle(b *testing.B) {
	for _, name := range []string{"Do", "Acquire"} {
		b.Run(name, func(b *testing.B) {
			cycle := uncontendedCycles(b)[name]
			b.ReportAllocs()
			for b.Loop() {
				cycle()
			}
		})
	}
}
