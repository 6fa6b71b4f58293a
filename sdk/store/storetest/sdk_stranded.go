package storetest

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// drains waits until a queue has only the claims that should stay. It judges the read that ended the wait, because
// the write of a caller that has given up may still arrive, and be in the queue until its removal follows.
func (e *env) drains(r store.Resource, stay ...store.Claim) {
	e.Helper()
	var left []store.Claim
	e.Within(rig.Bound, "no claim is left behind", func() bool {
		left = e.Claims(r)
		return len(left) == len(stay)
	})
	e.sameClaims("the queue of "+r.String(), left, stay...)
}

// stuckAcquire starts an acquisition whose Enqueue hangs, however often it is sent. The test may
// deliver the request itself.
func (e *env) stuckAcquire(pod *rig.Pod) (request rig.Request, giveUp func()) {
	e.Helper()
	recording, requests := rig.Record(rig.Hang)
	pod.Link.Next(rig.Enqueue, recording)
	pod.Link.Always(rig.Enqueue, rig.Hang)
	attempt := e.Work(pod.Lock("job", forever).Do)
	return rig.Receive(e.Rig, 0, "an Enqueue", requests), func() {
		e.Helper()
		attempt.Cancel()
		e.Is(attempt.Wait(), sdk.ErrInterrupted)
	}
}

var strandedCases = []testCase{
	{name: "a wait that times out leaves nothing", run: func(e *env) {
		e.Take(e.pod().Lock("job"))
		held, lock := e.Claims(job), e.pod().Lock("job")
		for _, wait := range []time.Duration{0, often} {
			e.Is(e.Attempt(e.Ctx, lock, wait), sdk.ErrTimeout)
			e.drains(job, held...)
		}
	}},
	{name: "a dropped reply to a grant or an acquire makes one claim", run: func(e *env) {
		pod := e.pod()
		pod.Link.Next(rig.Grant, rig.DropReply)
		pod.Link.Next(rig.Enqueue, rig.DropReply)
		h := e.Held(pod.Lock("job").Acquire(e.Ctx))
		rig.Equal(e.Rig, "the token", e.Queued(job, 1)[0].Token, h.Token())
		e.OK(h.Release())
		e.queueIs(job)
	}},
	{name: "an acquire delivered twice needs one release", run: func(e *env) {
		pod := e.pod()
		pod.Link.Always(rig.Enqueue, rig.Twice)
		h := e.Take(pod.Lock("job"))
		waiter := e.Line(pod.Lock("job"), job)
		e.OK(h.Release())
		e.OK(waiter.Granted(0).Release())
		e.queueIs(job)
	}},
	{name: "an acquire whose reply never comes leaves nothing", run: func(e *env) {
		request, giveUp := e.stuckAcquire(e.alertPod())
		e.OK(request(e.Ctx))
		e.Queued(job, 1)
		giveUp()
		e.drains(job)
	}},
	{name: "an acquire that arrives after the clean-up is swept", run: func(e *env) {
		pod := e.alertPod()
		kept := e.Take(pod.Lock("other"))
		late, giveUp := e.stuckAcquire(pod)
		cleaned := make(chan struct{})
		pod.Link.Next(rig.Remove, func(ctx context.Context, deliver rig.Request) error {
			defer close(cleaned)
			return deliver(ctx)
		})
		giveUp()
		rig.Receive(e.Rig, rig.Bound, "the clean-up", cleaned)
		e.OK(late(e.Ctx))
		e.drains(job)
		e.OK(kept.Release())
	}},
	{name: "an acquire that is re-sent after its release is swept", run: func(e *env) {
		pod := e.alertPod()
		recording, requests := rig.Record(rig.Deliver)
		pod.Link.Next(rig.Enqueue, recording)
		e.OK(e.Take(pod.Lock("job")).Release())
		e.OK((<-requests)(e.Ctx))
		e.drains(job)
	}},
	{name: "a re-sent release spares the next hold", run: func(e *env) {
		pod := e.alertPod()
		recording, requests := rig.Record(rig.DropReply)
		pod.Link.Next(rig.Remove, recording)
		e.OK(e.Take(pod.Lock("job")).Release())
		next := e.Take(pod.Lock("job"))
		held := e.Claims(job)
		e.Is((<-requests)(e.Ctx), store.ErrNoClaim)
		e.queueIs(job, held...)
		e.OK(next.Release())
	}},
	{name: "a release that fails is retried", sleeps: true, run: func(e *env) {
		pod := e.alertPod()
		work := e.Work(pod.Lock("job").Do)
		work.Entered(0)
		pod.Link.Always(rig.Remove, rig.Fail(rig.ErrInjected))
		e.OK(work.Finish(nil))
		e.Queued(job, 1)
		e.Eventually("the failure is logged", func() bool { return pod.Log.String() != "" })
		pod.Link.Heal()
		e.drains(job)
	}},
	{name: "a waiter that gives up in an outage leaves nothing afterwards", run: func(e *env) {
		e.Take(e.pod().Lock("job"))
		held, pod := e.Claims(job), e.alertPod()
		waiter := e.Line(pod.Lock("job"), job)
		pod.Link.Cut()
		waiter.Cancel()
		e.Is(waiter.Wait(), sdk.ErrInterrupted)
		pod.Link.Heal()
		e.drains(job, held...)
	}},
	{name: "cancel grant and release race", run: func(e *env) {
		locks, room := []*sdk.Lock{e.pod().Lock("job", forever), e.pod().Lock("job", forever)}, rig.Room{Capacity: 1}
		e.Together(6, func(ctx context.Context, i int) error {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 12 {
				hasty, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(8))*moment)
				err := locks[i%2].Do(hasty, func(context.Context) error { return room.Visit(1, moment) })
				cancel()
				if err != nil && !errors.Is(err, sdk.ErrInterrupted) {
					return err
				}
			}
			return nil
		})
		e.Settle() // The last callers' writes may be on their way to a queue that is empty.
		e.drains(job)
	}},
}
