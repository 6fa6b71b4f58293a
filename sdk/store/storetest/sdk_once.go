package storetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

func once(pod *rig.Pod, run string, ran *bool, opts ...sdk.Option) rig.Do {
	return func(ctx context.Context, fn func(context.Context) error) (err error) {
		*ran, err = pod.Once(ctx, "job", run, fn, opts...)
		return err
	}
}

// runs reports whether Once runs a function for this run.
func (e *env) runs(pod *rig.Pod, run string, opts ...sdk.Option) bool {
	e.Helper()
	called := false
	ran, err := pod.Once(e.Ctx, "job", run, func(context.Context) error { called = true; return nil }, opts...)
	e.OK(err)
	rig.Equal(e.Rig, "what Once says of running", ran, called)
	return ran
}

// runner starts Once for the run "monday" behind n-1 others.
func (e *env) runner(pod *rig.Pod, n int) *rig.Work {
	e.Helper()
	return contest{onceJob, func(pod *rig.Pod) rig.Do { return once(pod, "monday", new(bool)) }}.line(e, pod, n)
}

var onceCases = []testCase{
	{name: "a short job fired at different times runs once", run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		var runs atomic.Int64
		e.Together(9, func(ctx context.Context, i int) error {
			time.Sleep(time.Duration(i/3) * 10 * moment)
			return rig.Err(pods[i%3].Once(ctx, "job", "monday", func(context.Context) error { runs.Add(1); return nil }))
		})
		rig.Equal(e.Rig, "runs", runs.Load(), 1)
		e.OK(pods[0].Close())
		e.True(e.runs(pods[1], "tuesday"), "a new run did not run")
		e.True(!e.runs(pods[2], "monday"), "an earlier run ran again")
	}},
	{name: "the next takes over a failed run and the rest are spared", run: func(e *env) {
		first, second, third := e.runner(e.pod(), 1), e.runner(e.pod(), 2), e.runner(e.pod(), 3)
		e.Is(first.Finish(errWork), errWork)
		second.Entered(0)
		third.KeptOut()
		e.OK(second.Finish(nil))
		e.OK(third.Wait())
	}},
	{name: "the next takes over from a dead process", sleeps: true, run: func(e *env) {
		successor, victim := e.pod(), e.mortalPod()
		dead, next := e.runner(victim, 1), e.runner(successor, 2)
		victim.Link.Cut()
		next.Entered(mortal)
		victim.Link.Heal()
		e.Is(dead.Finish(nil), sdk.ErrLost)
		rig.Equal(e.Rig, "RunDone", e.runDone("job", "monday"), false)
		e.OK(next.Finish(nil))
	}},
	{name: "a run whose claim was removed is not recorded", run: func(e *env) {
		pod := e.pod()
		work := e.runner(pod, 1)
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(onceJob)[0]))
		e.Is(work.Finish(nil), sdk.ErrLost)
		e.True(e.runs(pod, "monday"), "a lost run was remembered")
	}},
	{name: "the record survives a cancelled caller and a dropped reply", run: func(e *env) {
		pod := e.pod()
		work := e.runner(pod, 1)
		pod.Link.Next(rig.RecordRun, rig.Fail(rig.ErrInjected), rig.DropReply)
		work.Cancel()
		e.OK(work.Finish(nil))
		e.True(!e.runs(pod, "monday"), "a run that succeeded ran again")
	}},
	{name: "a finished run writes nothing and waits for nobody", run: func(e *env) {
		e.True(e.runs(e.pod(), "sunday"), "a new run did not run")
		e.runner(e.pod(), 1).Entered(0)
		late := e.pod()
		e.True(!e.runs(late, "sunday"), "a finished run ran again")
		rig.Equal(e.Rig, "reads", late.Link.Count(rig.RunDone), 1)
		rig.Equal(e.Rig, "leases and claims", late.Link.Count(rig.Grant)+late.Link.Count(rig.Enqueue), 0)
	}},
	{name: "it never re-enters", run: func(e *env) {
		pod := e.pod()
		ctx := e.runner(pod, 1).Entered(0)
		ran, err := pod.Once(ctx, "job", "monday", rig.Nothing, sdk.WithWait(moment))
		e.Is(err, sdk.ErrTimeout)
		rig.Equal(e.Rig, "ran", ran, false)
	}},
	{name: "a run is forgotten after WithKeep", sleeps: true, run: func(e *env) {
		pod, start := e.pod(), time.Now()
		e.True(e.runs(pod, "monday", sdk.WithKeep(short)), "a new run did not run")
		e.expires("the record", start, short, func() bool { return !e.runDone("job", "monday") })
		e.True(e.runs(pod, "monday"), "a forgotten run did not run")
	}},
}
