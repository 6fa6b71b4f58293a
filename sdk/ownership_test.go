package sdk_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// elsewhere makes one call of do with ctx, on a goroutine of its own.
func (b *bench) elsewhere(ctx context.Context, do rig.Do) error {
	b.Helper()
	return b.Go(func(context.Context) error { return do(ctx, rig.Nothing) }).Within(time.Hour)
}

// background makes the usual context for work that outlives ctx.
func (b *bench) background(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
	b.Cleanup(cancel)
	return ctx
}

func TestWhoReenters(t *testing.T) {
	type use struct {
		context        func(*bench, *sdk.Hold) context.Context
		holder, others bool
	}
	each(t, map[string]use{
		"the hold's context": {func(_ *bench, h *sdk.Hold) context.Context { return h.Context() }, true, false},
		"bound":              {func(b *bench, h *sdk.Hold) context.Context { return h.Bind(b.Ctx) }, true, false},
		"without cancel":     {func(_ *bench, h *sdk.Hold) context.Context { return context.WithoutCancel(h.Context()) }, true, false},
		"background":         {func(b *bench, h *sdk.Hold) context.Context { return b.background(h.Context()) }, true, false},
		"shared":             {func(_ *bench, h *sdk.Hold) context.Context { return sdk.ShareHolds(h.Context()) }, true, true},
		"bound, then shared": {func(b *bench, h *sdk.Hold) context.Context { return sdk.ShareHolds(h.Bind(b.Ctx)) }, true, true},
		"shared, then bound": {func(_ *bench, h *sdk.Hold) context.Context { return h.Bind(sdk.ShareHolds(h.Context())) }, true, true},
		"bound to a context that shares another hold": {func(b *bench, h *sdk.Hold) context.Context {
			return h.Bind(sdk.ShareHolds(b.Take(b.Pod().RWLock("other").Read()).Context()))
		}, true, false},
		"without cancel, then shared": {func(_ *bench, h *sdk.Hold) context.Context {
			return sdk.ShareHolds(context.WithoutCancel(h.Context()))
		}, true, true},
		"shared, then without cancel": {func(_ *bench, h *sdk.Hold) context.Context {
			return context.WithoutCancel(sdk.ShareHolds(h.Context()))
		}, true, false},
		"shared, then without holds": {func(_ *bench, h *sdk.Hold) context.Context {
			return sdk.ShareHolds(sdk.WithoutHolds(sdk.ShareHolds(h.Context())))
		}, false, false},
	}, func(b *bench, u use) {
		pod := b.Pod()
		both := pod.MultiLock([]string{"job", "more"})
		guarded := func(ctx context.Context, fn func(context.Context) error) error {
			return rig.Err(sdk.Guard(pod.Client, strings.ToLower,
				func(ctx context.Context, _ string) (int, error) { return 0, fn(ctx) })(ctx, "job"))
		}
		outcome := map[bool]error{true: nil, false: sdk.ErrTimeout}
		for _, outer := range []*sdk.Lock{pod.Lock("job"), both} {
			h := b.Take(outer)
			ctx := u.context(b, h)
			for _, inner := range []rig.Do{pod.Lock("job").Do, pod.RWLock("job").Read().Do, both.Do, guarded} {
				b.Is(inner(ctx, rig.Nothing), outcome[u.holder])
				b.Is(b.elsewhere(ctx, inner), outcome[u.others])
			}
			b.OK(h.Release())
		}
	})
}

func TestBackgroundWorkQueuesForTheLockThatItWasStartedUnder(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job", sdk.WithWait(sdk.Forever))
		h := b.Take(lock)
		ctx := b.background(h.Context())
		work := b.Work(func(_ context.Context, fn func(context.Context) error) error { return lock.Do(ctx, fn) })
		work.KeptOut()
		rig.Equal(b.Rig, "the hold that waits for it", b.Queued(job, 2)[1].Under, store.ClaimRef{})
		b.OK(h.Release())
		next, _ := sdk.HoldFrom(work.Entered(0))
		b.True(next.Token() > h.Token(), "the token %d follows %d", next.Token(), h.Token())
		b.OK(work.Finish(nil))
	})
}

func TestAnotherGoroutineQueuesToWriteBehindAReadHold(t *testing.T) {
	bubble(t, func(b *bench) {
		rw := b.Pod().RWLock("job")
		ctx := b.Take(rw.Read()).Context()
		b.Is(b.elsewhere(ctx, rw.Write().Do), sdk.ErrTimeout)
		b.Is(b.elsewhere(sdk.ShareHolds(ctx), rw.Write().Do), sdk.ErrUpgrade)
	})
}

func TestSharingDoesNotReachGoroutinesThatASharerStarts(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		shared := sdk.ShareHolds(b.Take(lock).Context())
		sharer := b.Work(func(_ context.Context, fn func(context.Context) error) error { return lock.Do(shared, fn) })
		inner := sharer.Entered(0)
		b.OK(b.elsewhere(sdk.ShareHolds(inner), lock.Do))
		stray := b.background(inner)
		b.Is(b.elsewhere(stray, lock.Do), sdk.ErrTimeout)
		b.OK(sharer.Finish(nil))
		b.Is(b.elsewhere(stray, lock.Do), sdk.ErrTimeout)
	})
}

func TestBackgroundWorkSharesOnlyItsOwnHolds(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		ctx := b.Take(pod.Lock("job")).Context()
		work := b.Work(func(_ context.Context, fn func(context.Context) error) error {
			return pod.Lock("first").Do(ctx, func(ctx context.Context) error {
				return pod.Lock("second").Do(ctx, func(ctx context.Context) error { return pod.Semaphore("permits", 1).Do(ctx, fn) })
			})
		})
		shared := sdk.ShareHolds(work.Entered(0))
		b.OK(b.elsewhere(shared, pod.MultiLock([]string{"first", "second"}).Do))
		b.Is(b.elsewhere(shared, pod.Lock("job").Do), sdk.ErrTimeout)
		b.OK(work.Finish(nil))
	})
}

func TestAHoldStaysWithTheGoroutineThatAcquiredIt(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		var h *sdk.Hold
		b.OK(b.Go(func(context.Context) (err error) {
			h, err = lock.Acquire(b.Ctx)
			return err
		}).Wait())
		b.Is(lock.Do(h.Context(), rig.Nothing), sdk.ErrTimeout)
		b.OK(lock.Do(sdk.ShareHolds(h.Context()), rig.Nothing))
		b.OK(h.Release())
	})
}

func TestCleanupWithoutCancelReentersAndHearsOfALoss(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		request, cancel := context.WithCancel(b.Ctx)
		h := b.Held(lock.Acquire(request))
		cancel()
		ctx := context.WithoutCancel(h.Context())
		cleanup := b.Held(lock.TryAcquire(ctx, 0))
		b.OK(cleanup.Context().Err())
		b.mem.Lose(store.KindLock, "job")
		b.Ends(cleanup.Context(), 0, sdk.ErrLost)
		b.Is(b.Attempt(ctx, lock, 0), sdk.ErrLost)
	})
}

func TestAWaitBehindAHoldOfTheSameContextNamesTheRemedy(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		b.Says(b.elsewhere(h.Context(), pod.Lock("job").Do), "own context", "ShareHolds")
		hurried, cancel := context.WithTimeout(h.Context(), time.Second)
		defer cancel()
		patient := pod.Lock("job", sdk.WithWait(sdk.Forever))
		b.Says(b.elsewhere(hurried, patient.Do), "own context", "ShareHolds")
		b.True(!strings.Contains(b.elsewhere(b.Ctx, pod.Lock("job").Do).Error(), "ShareHolds"), "a stranger is told to share")

		waiter := b.Go(func(context.Context) error { return patient.Do(h.Context(), rig.Nothing) })
		b.turns(6*time.Second, "the wait is logged", func() bool { return strings.Contains(pod.Log.String(), "ShareHolds") })
		b.OK(h.Release())
		b.Is(waiter.Wait(), sdk.ErrInterrupted)
	})
}

func TestShutdownLetsAHoldersGoroutinesFinishItsWork(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		shutdown := b.Go(pod.Shutdown)
		shutdown.Blocked()
		b.OK(b.elsewhere(h.Context(), pod.Lock("other").Do))
		b.OK(b.elsewhere(sdk.ShareHolds(h.Context()), pod.Lock("job").Do))
		b.Is(b.elsewhere(h.Context(), pod.Lock("job").Do), sdk.ErrTimeout)
		b.OK(h.Release())
		b.OK(shutdown.Wait())
	})
}

func TestBackgroundWorkCannotShareTheLockThatItWasStartedUnder(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		lock := pod.Lock("job")
		ctx := context.WithoutCancel(b.Take(lock).Context())
		fanOut := func(ctx context.Context) error { return lock.Do(sdk.ShareHolds(ctx), rig.Nothing) }
		b.Is(b.Go(func(context.Context) error { return fanOut(ctx) }).Wait(), sdk.ErrTimeout)
		b.Is(b.Go(func(context.Context) error { return pod.Semaphore("job", 1).Do(ctx, fanOut) }).Wait(), sdk.ErrTimeout)
	})
}

func TestHandingOneHoldOverKeepsTheOuterOne(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		outer, inner := pod.Lock("outer"), pod.Lock("inner")
		ctx := b.Take(outer).Context()
		h, err := inner.Acquire(ctx)
		b.OK(err)
		handed := sdk.ShareHolds(h.Bind(sdk.WithoutHolds(ctx)))
		b.OK(b.elsewhere(handed, inner.Do))
		b.Is(b.elsewhere(handed, outer.Do), sdk.ErrTimeout)
		b.OK(h.Release())
	})
}
