package storetest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// crowd is enough clients in one queue that each waits for its turn, if the store offers that.
const crowd = 10

func (e *env) tryInBackground(a rig.Acquirer, wait time.Duration) *rig.Task {
	return e.Go(func(ctx context.Context) error { return e.Attempt(ctx, a, wait) })
}

var waitingCases = []testCase{
	{name: "a long queue is served in order", run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		h := e.Take(pods[0].Lock("job"))
		waiters := make([]*rig.Waiter, 12)
		for i := range waiters {
			waiters[i] = e.Line(pods[i/2%3].Lock("job"), job)
		}
		for _, waiter := range waiters {
			e.OK(h.Release())
			h = waiter.Granted(0)
		}
	}},
	{name: "a crowd of clients is served in order though some leave", run: func(e *env) {
		h := e.Take(e.pod().Lock("job"))
		pods, waiters := make([]*rig.Pod, crowd), make([]*rig.Waiter, crowd)
		for i := range pods {
			pods[i] = e.pod()
			waiters[i] = e.Line(pods[i].Lock("job"), job)
		}
		e.Settle()
		waiters[2].Cancel()
		e.OK(pods[3].Close())
		e.Queued(job, 1+crowd-2)
		waiters[4].Blocked()
		for _, waiter := range slices.Delete(waiters, 2, 4) {
			e.OK(h.Release())
			h = waiter.Granted(0)
			rig.Equal(e.Rig, "the first token in the queue", e.Claims(job)[0].Token, h.Token())
		}
	}},
	{name: "a crowd of clients keeps exclusion", run: func(e *env) {
		var locks []*sdk.RWLock
		for range crowd {
			locks = append(locks, e.pod().RWLock("job", forever))
		}
		room := rig.Room{Capacity: crowd}
		e.Together(crowd, func(ctx context.Context, i int) error {
			write := func(context.Context) error { return room.Visit(crowd, moment) }
			read := func(context.Context) error { return room.Visit(1, moment) }
			return errors.Join(locks[i].Write().Do(ctx, write), locks[i].Write().Do(ctx, write), locks[i].Read().Do(ctx, read))
		})
		e.queueIs(job)
	}},
	{name: "an attempt does not jump the queue", run: func(e *env) {
		lock, slow := e.pod().Lock("job"), e.pod()
		h := e.Take(lock)
		waiter := e.Line(slow.Lock("job"), job)
		slow.Link.Cut()
		e.OK(h.Release())
		e.Busy(lock)
		slow.Link.Heal()
		waiter.Granted(rig.Bound)
	}},
	{name: "a waiter does not poll a store that notifies", needs: notifies, run: func(e *env) {
		h, pod := e.Take(e.pod().Lock("job")), e.pod(sdk.WithPollInterval(time.Millisecond))
		waiter, latch := e.Line(pod.Lock("job"), job), e.latch(pod, 1, long)
		e.Go(latch.Await).Blocked()
		time.Sleep(often)
		reads := pod.Link.Count(rig.Queue, rig.ReadLatch)
		e.True(reads < 10, "two waiters read the store %d times", reads)
		e.OK(h.Release())
		waiter.Granted(0)
	}},
	{name: "a waiter whose lease ended is not granted on it", run: func(e *env) {
		h, dead := e.Take(e.pod().Lock("job")), e.alertPod()
		second, third := e.Line(dead.Lock("job"), job), e.Line(e.pod().Lock("job"), job)
		e.OK(dead.Link.RevokeLeases(e.Ctx))
		e.OK(h.Release())
		h = third.Granted(0)
		e.Queued(job, 2)
		second.Blocked()
		e.OK(h.Release())
		e.True(second.Granted(0).Token() > h.Token(), "the waiter kept the token of its dead claim")
	}},
	{name: "a waiter that was cut off past its lease queues again", sleeps: true, run: func(e *env) {
		h, other, victim := e.Take(e.pod().Lock("job")), e.pod(), e.mortalPod()
		second, third := e.Line(victim.Lock("job"), job), e.Line(other.Lock("job"), job)
		victim.Link.Cut()
		e.OK(h.Release())
		h = third.Granted(mortal)
		victim.Link.Heal()
		second.Blocked()
		e.OK(h.Release())
		e.OK(second.Granted(rig.Bound).Err())
	}},
	{name: "a waiter whose claim was removed queues again", run: func(e *env) {
		h, pod := e.Take(e.pod().Lock("job")), e.alertPod()
		waiter := e.Line(pod.Lock("job"), job)
		e.Settle()
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(job)[1]))
		e.OK(h.Release())
		token := waiter.Granted(often).Token()
		rig.Equal(e.Rig, "the token of the one claim", e.Queued(job, 1)[0].Token, token)
	}},
	{name: "a waiter makes up for swallowed notifications", run: func(e *env) {
		h, pod := e.Take(e.pod().Lock("job")), e.pod()
		waiter := e.Line(pod.Lock("job"), job)
		e.Settle()
		pod.Link.Mute()
		e.OK(h.Release())
		e.Settle()
		pod.Link.Heal()
		waiter.Granted(rig.Bound)
	}},
	{name: "a dead holder is succeeded though no notification arrives", sleeps: true, run: func(e *env) {
		const interval = 2 * time.Second
		pod, victim := e.pod(sdk.WithWatchdogInterval(interval)), e.mortalPod()
		e.Take(victim.Lock("job"))
		waiter := e.Line(pod.Lock("job"), job)
		victim.Link.Cut()
		e.Within(mortal, "the dead holder's claim goes", func() bool {
			pod.Link.StallWatches()
			return len(e.Claims(job)) == 1
		})
		waiter.Granted(2 * interval)
	}},
	{name: "a wait rides out an outage", run: func(e *env) {
		h, queued, fresh := e.Take(e.pod().Lock("job")), e.pod(), e.pod()
		waiter := e.Line(queued.Lock("job"), job)
		queued.Link.Down(rig.ErrInjected)
		fresh.Link.Down(rig.ErrInjected)
		newcomer := e.tryInBackground(fresh.Lock("other"), long)
		e.OK(h.Release())
		newcomer.Blocked()
		e.Within(rig.Bound, "the outage is logged", func() bool { return fresh.Log.String() != "" })
		queued.Link.Heal()
		fresh.Link.Heal()
		waiter.Granted(rig.Bound)
		e.OK(newcomer.Within(rig.Bound))
	}},
	{name: "a time-out names the holder", run: func(e *env) {
		holder, lock := e.pod(), e.pod().Lock("job")
		e.Take(holder.Lock("job"))
		start := time.Now()
		err := e.tryInBackground(lock, often).Within(often + rig.Bound)
		e.True(time.Since(start) >= often, "a wait of %v ended after %v", often, time.Since(start))
		e.Is(err, sdk.ErrTimeout)
		e.IsNot(err, sdk.ErrUnavailable, sdk.ErrInterrupted)
		e.Says(err, `"job"`, holder.Name)
	}},
	{name: "a wait in an outage ends on time and is no time-out", sleeps: true, run: func(e *env) {
		e.Take(e.pod().Lock("job"))
		held := e.Claims(job)
		var attempts []*rig.Task
		pods := []*rig.Pod{e.alertPod(), e.alertPod(), e.alertPod()}
		e.OK(e.Take(pods[0].Lock("other")).Release())
		pods[0].Link.Cut()
		pods[1].Link.Cut()
		pods[2].Link.Down(rig.ErrInjected)
		for _, pod := range pods {
			attempts = append(attempts, e.tryInBackground(pod.Lock("job"), often))
		}
		for i, attempt := range attempts {
			err := attempt.Within(often + rig.Bound)
			e.Is(err, sdk.ErrUnavailable)
			e.IsNot(err, sdk.ErrTimeout)
			pods[i].Link.Heal()
		}
		e.Settle()
		e.drains(job, held...)
	}},
}

var closingCases = []testCase{
	{name: "Shutdown serves calls under a live hold and keeps renewing", run: func(e *env) {
		pod := e.alertPod()
		h, waiter := e.Take(pod.Lock("job")), e.Line(pod.Lock("job"), job)
		shutdown := e.Go(pod.Shutdown)
		e.Is(waiter.Wait(), sdk.ErrClosed)
		e.Is(e.Attempt(e.Ctx, pod.Lock("other"), 0), sdk.ErrClosed)
		e.OK(pod.Lock("job").Do(h.Context(), rig.Nothing))
		inner := e.Held(pod.Lock("other").Acquire(h.Context()))
		e.renews(pod)
		e.OK(h.Release())
		shutdown.Blocked()
		e.OK(inner.Release())
		e.OK(shutdown.Wait())
		e.queueIs(job)
		e.queueIs(rig.Lock("other"))
	}},
	{name: "Close ends holds and waits for their release", run: func(e *env) {
		pod := e.pod()
		h, waiter := e.Take(pod.Lock("job")), e.Line(pod.Lock("job"), job)
		closing := e.Go(func(context.Context) error { return pod.Close() })
		e.Ends(h.Context(), 0, sdk.ErrClosed)
		_ = h.Release() // The contract leaves open whether this counts as a loss.
		e.Is(waiter.Wait(), sdk.ErrClosed)
		e.OK(closing.Wait())
		e.queueIs(job)
		e.Is(e.Attempt(e.Ctx, pod.Lock("job"), 0), sdk.ErrClosed)
	}},
	{name: "Close names an unreleased hold and leaves its claim", sleeps: true, run: func(e *env) {
		pod := e.pod()
		e.Take(pod.Lock("job"))
		held := e.Claims(job)
		e.Says(e.Go(func(context.Context) error { return pod.Close() }).Within(rig.Bound), `"job"`)
		e.Settle()
		e.queueIs(job, held...)
	}},
}
