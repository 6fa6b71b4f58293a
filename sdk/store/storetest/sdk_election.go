package storetest

import (
	"context"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var candidates = store.Resource{Kind: store.KindElection, Name: "job"}

func (e *env) lead(pod *rig.Pod, value string) *rig.Work {
	return e.Work(func(ctx context.Context, fn func(context.Context) error) error {
		return pod.Election("job").Lead(ctx, value, fn)
	})
}

// leaderIs checks who leads. The empty value is nobody.
func (e *env) leaderIs(election *sdk.Election, value string) sdk.Leader {
	e.Helper()
	leader, found, err := election.Leader(e.Ctx)
	e.OK(err)
	e.True(leader.Value == value && found == (value != ""), "got the leader %+v, %t, want %q", leader, found, value)
	return leader
}

// observe returns a check that the next leader observed has a value.
func (e *env) observe(election *sdk.Election) func(value string) sdk.Leader {
	_, leaders := reports(e, func(ctx context.Context, report func(sdk.Leader)) error {
		for leader, err := range election.Observe(ctx) {
			if err == nil {
				report(leader)
			}
		}
		return nil
	})
	return func(value string) sdk.Leader {
		e.Helper()
		leader := rig.Receive(e.Rig, rig.Bound, "the leader "+value, leaders)
		rig.Equal(e.Rig, "the leader observed", leader.Value, value)
		return leader
	}
}

var electionCases = []testCase{
	{name: "Leader and Observe follow the terms", run: func(e *env) {
		election := e.pod().Election("job")
		next := e.observe(election)
		rig.Equal(e.Rig, "nobody", next(""), sdk.Leader{})
		e.leaderIs(election, "")

		a := e.lead(e.pod(), "a:80")
		a.Entered(0)
		b := e.lead(e.pod(), "b:80")
		e.Queued(candidates, 2)
		first := e.leaderIs(election, "a:80")
		rig.Equal(e.Rig, "the token observed", next("a:80").Token, first.Token)

		e.OK(a.Finish(nil))
		b.Entered(0)
		second := e.leaderIs(election, "b:80")
		rig.Equal(e.Rig, "the token observed", next("b:80").Token, second.Token)
		e.True(second.Token > first.Token, "the term %d follows %d", second.Token, first.Token)

		e.OK(b.Finish(nil))
		e.leaderIs(election, "")
		next("")
	}},
	{name: "Observe catches up after an outage", run: func(e *env) {
		observer, pod := e.pod(), e.pod()
		first := e.lead(pod, "a:80")
		first.Entered(0)
		next := e.observe(observer.Election("job"))
		next("a:80")
		e.lead(pod, "b:80")
		e.Queued(candidates, 2)
		observer.Link.Cut()
		e.OK(first.Finish(nil))
		e.Settle()
		observer.Link.Heal()
		next("b:80")
	}},
}
