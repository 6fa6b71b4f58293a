package sdk_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func (b *bench) closing(pod *rig.Pod) *rig.Task {
	return b.Go(func(context.Context) error { return pod.Close() })
}

func TestCloseOfAnIdleClientIsImmediateAndEndsItsLease(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		calls := storeCalls(b, pod)
		h := b.Take(pod.Lock("job"))
		id := b.Claims(job)[0].Lease
		b.OK(h.Release())
		b.OK(pod.Close())
		b.OK(pod.Close())
		b.OK(pod.Shutdown(b.Ctx))
		b.timeIs(0)
		owners, err := b.Store.Owners(b.Ctx, []store.LeaseID{id})
		b.OK(err)
		rig.Equal(b.Rig, "live leases", len(owners), 0)

		before := pod.Link.Count()
		for _, call := range calls {
			b.Is(call(b.Ctx), sdk.ErrClosed)
		}
		b.at(time.Hour)
		rig.Equal(b.Rig, "store calls after Close", pod.Link.Count()-before, 0)
	})
}

func TestCloseReturnsWhenTheLastHoldIsReleased(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		pod := b.Pod()
		work := b.Work(p.On(pod.Client, "job"))
		ctx := work.Entered(0)
		closings := []*rig.Task{b.closing(pod), b.closing(pod)}
		b.Ends(ctx, 0, sdk.ErrClosed)
		b.at(rig.Bound - 1)
		b.Queued(p.Resource("job"), 1)
		b.OK(work.Finish(nil))
		for _, closing := range closings {
			b.OK(closing.Wait())
		}
		b.timeIs(rig.Bound - 1)
		b.Queued(p.Resource("job"), 0)
	})
}

func TestCloseLeavesAnUnreleasedHoldToExpire(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		b.Take(b.Pod().Lock("theirs"))
		h := b.Take(pod.Lock("job"))
		b.Take(pod.Semaphore("export", 2))
		b.Line(pod.Lock("theirs"), rig.Lock("theirs"))
		b.at(interval - time.Second)
		b.Says(pod.Close(), `lock "job"`, `semaphore "export"`)
		b.timeIs(interval - time.Second + rig.Bound)
		b.Is(h.Err(), sdk.ErrLost)
		b.Queued(rig.Lock("theirs"), 1)
		// The renewal that fell within the five seconds was the last.
		b.freedAt(job, interval+lease)
	})
}

func TestCloseReturnsInAnOutage(t *testing.T) {
	each(t, outages, func(b *bench, begin func(*rig.Link)) {
		pod := b.Pod()
		b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing))
		begin(pod.Link)
		waiter := b.Work(pod.Lock("job", sdk.WithWait(sdk.Forever)).Do)
		b.at(time.Second)
		closing := b.closing(pod)
		b.Is(waiter.Wait(), sdk.ErrClosed)
		b.OK(closing.Within(rig.Bound))
	})
}

func TestShutdownRenewsForAsLongAsWorkRuns(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		shutdown := b.Go(pod.Shutdown)
		b.at(time.Hour)
		b.OK(h.Context().Err())
		for _, ctx := range []context.Context{b.Ctx, sdk.WithoutHolds(h.Context())} {
			b.Is(pod.Ping(ctx), sdk.ErrClosed)
		}
		latch, err := pod.Latch(h.Context(), "job", 1, time.Hour)
		b.OK(err)
		b.OK(latch.CountDown(h.Context()))
		b.OK(h.Release())
		b.OK(shutdown.Wait())
		b.timeIs(time.Hour)
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		shutdown := b.Go(func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return pod.Shutdown(ctx)
		})
		b.endsAt(h.Context(), time.Minute, sdk.ErrClosed)
		err := shutdown.Within(rig.Bound)
		b.timeIs(time.Minute + rig.Bound)
		b.Is(err, context.DeadlineExceeded)
		b.Says(err, `"job"`)
		b.Queued(job, 1)
	})
}

func TestAnIdleClientStopsWatchingNames(t *testing.T) {
	bubble(t, func(b *bench) {
		holder, waiter := b.Pod(), b.Pod()
		for _, name := range []string{"a", "b", "c"} {
			b.Take(holder.Lock(name))
			b.Is(b.Attempt(b.Ctx, waiter.Lock(name), time.Second), sdk.ErrTimeout)
			latch, err := waiter.Latch(b.Ctx, name, 1, time.Hour)
			b.OK(err)
			b.Is(latch.TryAwait(b.Ctx, time.Second), sdk.ErrTimeout)
		}
		b.at(5 * time.Minute)
		rig.Equal(b.Rig, "open watches, of which one is for evictions", waiter.Link.Watches(), 1)
	})
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, as := range flavours {
		s := as(memstore.New(quiet))
		r := rig.New(t, rig.Clock{Slack: time.Minute, Limit: time.Minute}, func() store.Store { return s })
		a, b := r.Pod(), r.Pod()
		h, queued := r.Take(a.Lock("job")), r.Line(b.Lock("job"), job)
		latch, err := b.Latch(r.Ctx, "job", 1, time.Hour)
		r.OK(err)
		awaiting := r.Go(latch.Await)
		r.Queued(store.Resource{Kind: store.KindLatch, Name: "job"}, 1)
		r.OK(b.Close())
		r.Is(queued.Wait(), sdk.ErrClosed)
		r.Is(awaiting.Wait(), sdk.ErrClosed)
		r.OK(h.Release())
		r.OK(a.Close())
	}
}

func TestShutdownTurnsAwayAMultiLockThatHasOnlySomeOfItsNames(t *testing.T) {
	bubble(t, func(b *bench) {
		b.Take(b.Pod().Lock("job"))
		pod := b.Pod()
		waiter := b.Line(pod.MultiLock([]string{"a", "job"}), job)
		before := b.now()
		b.OK(pod.Shutdown(b.Ctx))
		b.Is(waiter.Wait(), sdk.ErrClosed)
		b.timeIs(before)
		rig.Equal(b.Rig, "claims on the first name", len(b.Claims(rig.Lock("a"))), 0)
	})
}

func TestAReleaseThatCloseOvertakesStillNeedsConfirming(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		pod.Link.Always(rig.Remove, rig.Hang)
		pod.Link.Always(rig.Close, rig.Fail(store.ErrRefused))
		b.closing(pod)
		b.at(rig.Bound - time.Second)
		b.Is(h.Release(), sdk.ErrUnavailable)
		b.Queued(job, 1)
	})
}
