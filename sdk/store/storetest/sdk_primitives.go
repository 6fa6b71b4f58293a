package storetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

const (
	// mortal is the lease of a client that is going to be cut off. It rides out a slow machine until then.
	mortal = 5 * time.Second
	margin = mortal / 5
	// moment is how long contenders stay inside.
	moment = 2 * time.Millisecond
)

var (
	errWork    = errors.New("the work failed")
	errRefusal = fmt.Errorf("%w: permission denied", store.ErrRefused)
)

// pod starts a client whose lease outlasts the case.
func (e *env) pod(opts ...sdk.Option) *rig.Pod {
	e.Helper()
	return e.Pod(append([]sdk.Option{sdk.WithLease(long)}, opts...)...)
}

// alertPod is a pod that renews, and so looks at its claims, often.
func (e *env) alertPod() *rig.Pod { return e.pod(sdk.WithWatchdogInterval(often)) }

func (e *env) mortalPod() *rig.Pod {
	return e.Pod(sdk.WithLease(mortal), sdk.WithWatchdogInterval(often))
}

// lostTo checks that ctx ends in d because of a loss for this reason.
func (e *env) lostTo(ctx context.Context, d time.Duration, reason sdk.LossReason) {
	e.Helper()
	e.Ends(ctx, d, sdk.ErrLost)
	e.LostTo(context.Cause(ctx), reason)
}

// primitiveCases holds every primitive to the guarantees that they share.
func primitiveCases() (cases []testCase) {
	for _, p := range rig.Primitives {
		on := contest{p.Resource("job"), func(pod *rig.Pod) rig.Do { return p.On(pod.Client, "job") }}
		cases = append(cases, group("SDK/Every/"+p.Name, []testCase{
			{name: "one is inside at a time", run: on.exclusion},
			{name: "first come first served", run: on.fairness},
			{name: "it is released however the function ends", run: on.release},
			{name: "running work keeps its claim", run: on.cancellation},
			{name: "Shutdown waits for running work", run: on.shutdown},
			{name: "a failed renewal is no loss", run: on.blip},
			{name: "a removed claim is a loss", run: on.removal},
			{name: "a refusal returns at once", run: on.refusal},
			{name: "a holder that is cut off is told first", run: on.toldFirst, sleeps: true},
		})...)
	}
	return cases
}

// contest is one primitive on one resource.
type contest struct {
	resource store.Resource
	handle   func(*rig.Pod) rig.Do
}

// line starts work on pod, and returns once its claim is the nth in the queue.
func (c contest) line(e *env, pod *rig.Pod, n int) *rig.Work {
	e.Helper()
	work := e.Work(c.handle(pod))
	if n == 1 {
		work.Entered(0)
	}
	e.Queued(c.resource, n)
	return work
}

func (c contest) exclusion(e *env) {
	handles, room := []rig.Do{c.handle(e.pod()), c.handle(e.pod())}, rig.Room{Capacity: 1}
	visit := func(context.Context) error { return room.Visit(1, moment) }
	e.Together(6, func(ctx context.Context, i int) error {
		return errors.Join(handles[i%2](ctx, visit), handles[i%2](ctx, visit))
	})
	e.queueIs(c.resource)
}

func (c contest) fairness(e *env) {
	a, b := e.pod(), e.pod()
	first, second, quitter, third := c.line(e, a, 1), c.line(e, b, 2), c.line(e, b, 3), c.line(e, a, 4)
	quitter.Cancel()
	e.Is(quitter.Wait(), sdk.ErrInterrupted, context.Canceled)
	e.Queued(c.resource, 3)
	e.OK(first.Finish(nil))
	second.Entered(0)
	third.KeptOut()
	e.OK(second.Finish(nil))
	e.OK(third.Finish(nil))
	e.queueIs(c.resource)
}

func (c contest) release(e *env) {
	do := c.handle(e.pod())
	e.Is(do(e.Ctx, func(context.Context) error { return errWork }), errWork)
	e.queueIs(c.resource)

	e.Is(e.Go(func(ctx context.Context) (err error) {
		defer func() { err, _ = recover().(error) }()
		return do(ctx, func(context.Context) error { panic(errWork) })
	}).Wait(), errWork)
	e.queueIs(c.resource)

	e.Is(e.Go(func(ctx context.Context) error {
		return do(ctx, func(context.Context) error { runtime.Goexit(); return nil })
	}).Wait(), rig.ErrNoReturn)
	e.queueIs(c.resource)
}

func (c contest) cancellation(e *env) {
	running, next := c.line(e, e.pod(), 1), c.line(e, e.pod(), 2)
	running.Cancel()
	e.Ends(running.Entered(0), 0, context.Canceled)
	next.KeptOut()
	e.OK(running.Finish(nil))
	e.OK(next.Finish(nil))
}

func (c contest) shutdown(e *env) {
	leaving := e.pod()
	running, waiting, next := c.line(e, leaving, 1), c.line(e, leaving, 2), c.line(e, e.pod(), 3)
	shutdown := e.Go(leaving.Shutdown)
	e.Is(waiting.Wait(), sdk.ErrClosed)
	e.Is(c.handle(leaving)(e.Ctx, rig.Nothing), sdk.ErrClosed)
	next.KeptOut()
	shutdown.Blocked()
	e.OK(running.Entered(0).Err())
	e.OK(running.Finish(nil))
	e.OK(shutdown.Wait())
	e.OK(next.Finish(nil))
}

func (c contest) blip(e *env) {
	pod := e.alertPod()
	work := c.line(e, pod, 1)
	pod.Link.Next(rig.Renew, rig.Fail(rig.ErrInjected), rig.DropReply, rig.Deliver, rig.Deliver)
	pod.Link.Next(rig.Claims, rig.Fail(rig.ErrInjected))
	e.Within(rig.Bound, "renewals succeed again", func() bool { return pod.Link.Unspent() == 0 })
	e.OK(work.Entered(0).Err())
	e.OK(work.Finish(nil))
}

func (c contest) removal(e *env) {
	pod := e.alertPod()
	for _, result := range []error{nil, errWork} {
		work := c.line(e, pod, 1)
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(c.resource)[0]))
		e.lostTo(work.Entered(0), often, sdk.LossRemoved)
		err := work.Finish(result)
		e.Is(err, sdk.ErrLost)
		e.IsNot(err, sdk.ErrUnavailable)
		e.True(result == nil || errors.Is(err, result), "the function's error is missing from %q", err)
	}
}

func (c contest) refusal(e *env) {
	for _, op := range []rig.Op{rig.Grant, rig.Enqueue} {
		pod := e.pod()
		pod.Link.Always(op, rig.Fail(errRefusal))
		e.Is(e.Work(c.handle(pod)).Wait(), sdk.ErrUnavailable, errRefusal)
		pod.Link.Heal()
		e.OK(c.handle(pod)(e.Ctx, rig.Nothing))
	}
}

func (c contest) toldFirst(e *env) {
	successor, victim := e.pod(), e.mortalPod()
	cutOff, next := c.line(e, victim, 1), c.line(e, successor, 2)
	ctx, told := cutOff.Entered(0), make(chan time.Time, 1)
	context.AfterFunc(ctx, func() { told <- time.Now() })
	victim.Link.Cut()

	next.Entered(mortal)
	e.True(ctx.Err() != nil, "the next holder entered before the last was told")
	e.lostTo(ctx, 0, sdk.LossUnrenewed)
	if warning := next.Began().Sub(<-told); e.Exact {
		e.True(warning >= margin, "the holder had %v of warning, want %v", warning, margin)
	}

	victim.Link.Heal()
	e.Is(cutOff.Finish(nil), sdk.ErrLost)
	again := c.line(e, victim, 2)
	e.OK(next.Finish(nil))
	e.OK(again.Finish(nil))
}
