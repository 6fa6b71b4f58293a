package storetest

import (
	"context"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var latchWaiters = store.Resource{Kind: store.KindLatch, Name: "job"}

func (e *env) latch(pod *rig.Pod, count int, ttl time.Duration) *sdk.Latch {
	e.Helper()
	l, err := pod.Latch(e.Ctx, "job", count, ttl)
	e.OK(err)
	return l
}

func (e *env) countIs(l *sdk.Latch, want int) {
	e.Helper()
	got, err := l.Count(e.Ctx)
	e.OK(err)
	rig.Equal(e.Rig, "the count", got, want)
}

// await starts the only waiter of a latch, and returns once operators can see it.
func (e *env) await(l *sdk.Latch) *rig.Task {
	e.Helper()
	waiter := e.Go(l.Await)
	e.Queued(latchWaiters, 1)
	return waiter
}

var latchCases = []testCase{
	{name: "waiters pass at zero and not before", run: func(e *env) {
		workers := []*sdk.Latch{e.latch(e.pod(), 7, long), e.latch(e.pod(), 7, long)}
		waiter := e.await(e.latch(e.pod(), 7, long))
		e.Together(6, func(ctx context.Context, i int) error { return workers[i%2].CountDown(ctx) })
		e.countIs(workers[0], 1)
		e.Is(workers[0].TryAwait(e.Ctx, 0), sdk.ErrTimeout)
		e.Is(workers[1].TryAwait(e.Ctx, moment), sdk.ErrTimeout)
		waiter.Blocked()
		e.OK(workers[1].CountDown(e.Ctx))
		e.OK(waiter.Wait())
		e.OK(workers[0].TryAwait(e.Ctx, 0))
		e.drains(latchWaiters)
	}},
	{name: "it outlives its creator and stays at zero", run: func(e *env) {
		creator, late := e.pod(), e.pod()
		e.Is(rig.Err(late.JoinLatch(e.Ctx, "job")), sdk.ErrNoLatch)
		e.OK(e.latch(creator, 2, long).CountDown(e.Ctx))
		e.OK(creator.Close())
		joined, err := late.JoinLatch(e.Ctx, "job")
		e.OK(err)
		e.countIs(e.latch(late, 9, time.Millisecond), 1)
		e.OK(joined.CountDown(e.Ctx))
		e.OK(joined.CountDown(e.Ctx))
		e.countIs(e.latch(late, 2, long), 0)
		e.OK(joined.Await(e.Ctx))
	}},
	{name: "a part counts once", run: func(e *env) {
		workers := []*sdk.Latch{e.latch(e.pod(), 3, long), e.latch(e.pod(), 3, long)}
		e.Together(6, func(ctx context.Context, i int) error { return workers[i%2].CountDownOnce(ctx, "part") })
		e.countIs(workers[0], 2)
	}},
	{name: "a CountDown counts once whatever is retried", run: func(e *env) {
		pod := e.pod()
		pod.Link.Next(rig.CreateLatch, rig.DropReply)
		l := e.latch(pod, 5, long)
		recording, requests := rig.Record(rig.Fail(rig.ErrInjected))
		pod.Link.Next(rig.CountDown, rig.DropReply, recording, rig.Twice)
		e.OK(l.CountDown(e.Ctx))
		e.OK(rig.Receive(e.Rig, 0, "a retry", requests)(e.Ctx))
		e.countIs(l, 4)
	}},
	{name: "Fail tells every waiter why", run: func(e *env) {
		l := e.latch(e.pod(), 1, long)
		waiter := e.await(e.latch(e.pod(), 1, long))
		e.OK(l.Fail(e.Ctx, errWork))
		for _, err := range []error{waiter.Wait(), l.Await(e.Ctx)} {
			e.Is(err, sdk.ErrLatchFailed)
			e.Says(err, errWork.Error())
		}
	}},
	{name: "Delete is no success and a handle stays with its latch", run: func(e *env) {
		pod := e.pod()
		old := e.latch(pod, 1, long)
		waiter := e.await(e.latch(e.pod(), 1, long))
		e.OK(old.Delete(e.Ctx))
		next := e.latch(pod, 1, long)
		e.Is(old.CountDown(e.Ctx), sdk.ErrLatchExpired)
		e.Is(old.Fail(e.Ctx, errWork), sdk.ErrLatchExpired)
		e.Is(rig.Err(old.Count(e.Ctx)), sdk.ErrLatchExpired)
		e.OK(old.Delete(e.Ctx))
		e.countIs(next, 1)
		e.OK(next.CountDown(e.Ctx))
		e.Is(waiter.Wait(), sdk.ErrLatchExpired)
		e.Is(old.Await(e.Ctx), sdk.ErrLatchExpired)
	}},
	{name: "expiry above zero is an error and leaves nothing", sleeps: true, run: func(e *env) {
		pod, start := e.pod(), time.Now()
		waiter := e.Go(e.latch(pod, 2, short).Await)
		e.Is(waiter.Within(short), sdk.ErrLatchExpired)
		e.True(waiter.Ended().Sub(start) >= short, "the latch lasted %v", waiter.Ended().Sub(start))
		e.Is(rig.Err(pod.JoinLatch(e.Ctx, "job")), sdk.ErrNoLatch)
		e.drains(latchWaiters)
	}},
	{name: "a waiter rides out an outage", run: func(e *env) {
		pod := e.pod()
		waiter := e.await(e.latch(pod, 1, long))
		pod.Link.Cut()
		e.OK(e.latch(e.pod(), 1, long).CountDown(e.Ctx))
		e.Settle()
		pod.Link.Heal()
		e.OK(waiter.Within(rig.Bound))
	}},
	{name: "a waiter leaves when its context ends or its client closes", run: func(e *env) {
		pod := e.pod()
		l := e.latch(pod, 1, long)
		waiter := e.await(l)
		waiter.Cancel()
		e.Is(waiter.Wait(), sdk.ErrInterrupted, context.Canceled)
		e.drains(latchWaiters)
		waiter = e.await(l)
		e.OK(pod.Shutdown(e.Ctx))
		e.Is(waiter.Wait(), sdk.ErrClosed)
		e.drains(latchWaiters)
	}},
}
