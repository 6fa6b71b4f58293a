package storetest

import (
	"context"
	"slices"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// member joins the group, and returns once it is in.
func (e *env) member(pod *rig.Pod, value string) *rig.Work {
	w := e.Work(func(ctx context.Context, fn func(context.Context) error) error {
		return pod.Group("job").Join(ctx, value, fn)
	})
	w.Entered(0)
	return w
}

// observeMembers returns a check that the next members observed, in d, have these values, as has a read.
func (e *env) observeMembers(g *sdk.Group) func(d time.Duration, values ...string) {
	_, lists := reports(e, func(ctx context.Context, report func([]sdk.Member)) error {
		for members, err := range g.Observe(ctx) {
			if err == nil {
				report(members)
			}
		}
		return nil
	})
	return func(d time.Duration, values ...string) {
		e.Helper()
		observed := rig.Receive(e.Rig, d, "a change of members", lists)
		e.True(slices.EqualFunc(observed, values, func(m sdk.Member, value string) bool { return m.Value == value }),
			"observed the members %+v, want %q", observed, values)
		read, err := g.Members(e.Ctx)
		e.OK(err)
		e.True(slices.Equal(read, observed), "read the members %+v, and observed %+v", read, observed)
	}
}

var groupCases = []testCase{
	{name: "Members and Observe follow joins and exits in joining order", run: func(e *env) {
		pod := e.pod()
		next := e.observeMembers(e.pod().Group("job"))
		next(0)
		z := e.member(pod, "z:80")
		next(0, "z:80")
		a := e.member(e.pod(), "a:80")
		next(0, "z:80", "a:80")
		e.member(pod, "a:80")
		next(0, "z:80", "a:80", "a:80")
		e.OK(z.Finish(nil))
		next(0, "a:80", "a:80")
		e.member(pod, "")
		next(0, "a:80", "a:80", "")
		e.Is(a.Finish(rig.ErrInjected), rig.ErrInjected)
		next(0, "a:80", "")
	}},
	{name: "a member that is cut off is told before others see it go", sleeps: true, run: func(e *env) {
		pod := e.mortalPod()
		member := e.member(pod, "a:80")
		next := e.observeMembers(e.pod().Group("job"))
		next(0, "a:80")
		pod.Link.Cut()
		next(mortal)
		e.Is(context.Cause(member.Entered(0)), sdk.ErrLost)
		pod.Link.Heal()
		e.Is(member.Finish(nil), sdk.ErrLost)
	}},
}
