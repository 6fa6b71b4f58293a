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
	// A third of these are the contexts that time the two requests to the store.
	const most = 36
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

func TestDeadlineIsWhenTheHoldWouldBeLost(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		limited := b.Take(pod.Lock("b", sdk.WithMaxHold(lease)))
		both := b.Held(pod.MultiLock([]string{"a", "b"}).Acquire(limited.Context()))
		rig.Equal(b.Rig, "the first deadline", both.Deadline().Sub(b.start), lease-margin)
		b.at(interval)
		rig.Equal(b.Rig, "the deadline under a time limit", both.Deadline().Sub(b.start), lease)
		rig.Equal(b.Rig, "the deadline after a renewal", h.Deadline().Sub(b.start), interval+lease-margin)
		pod.Link.Cut()
		b.endsAt(h.Context(), h.Deadline().Sub(b.start), sdk.ErrLost)
	})
}
