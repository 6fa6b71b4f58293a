package storetest

import (
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

var lossCases = []testCase{
	{name: "renewals keep a hold past its lease", sleeps: true, run: func(e *env) {
		h := e.Take(e.mortalPod().Lock("job"))
		waiter := e.Line(e.mortalPod().Lock("job"), job)
		queued := e.Claims(job)
		time.Sleep(mortal + time.Second)
		e.OK(h.Err())
		e.queueIs(job, queued...)
		e.OK(h.Release())
		waiter.Granted(0)
	}},
	{name: "an overrun holder cannot touch its successor", sleeps: true, run: func(e *env) {
		successor, frozen := e.pod(), e.mortalPod()
		old := e.Take(frozen.Lock("job"))
		waiter := e.Line(successor.Lock("job"), job)
		renewal, lateRenewal := rig.Record(rig.Hang)
		frozen.Link.Next(rig.Renew, renewal)
		renew := rig.Receive(e.Rig, often, "a renewal", lateRenewal)
		frozen.Link.Cut()

		next := waiter.Granted(mortal)
		e.Is(old.Err(), sdk.ErrLost)
		e.True(next.Token() > old.Token(), "the token %d follows %d, so fencing fails", next.Token(), old.Token())
		held := e.Queued(job, 1)
		frozen.Link.Heal()
		e.True(isAnswer(renew(e.Ctx)), "a renewal of an expired lease was not turned down")
		e.Is(old.Release(), sdk.ErrLost)
		e.Is(old.Err(), sdk.ErrLost)
		e.Settle()
		e.queueIs(job, held...)
		e.OK(next.Release())
	}},
	{name: "an outage shorter than the lease is no loss", run: func(e *env) {
		pod := e.alertPod()
		h := e.Take(pod.Lock("job"))
		pod.Link.Down(rig.ErrInjected)
		e.renews(pod)
		pod.Link.Heal()
		e.renews(pod)
		e.OK(h.Err())
		e.OK(h.Release())
	}},
	{name: "a revoked lease loses its holds and the client carries on", run: func(e *env) {
		pod := e.alertPod()
		holds := []*sdk.Hold{e.Take(pod.Lock("job")), e.Take(pod.Semaphore("job", 2))}
		e.OK(pod.Link.RevokeLeases(e.Ctx))
		for _, h := range holds {
			e.Ends(h.Context(), often, sdk.ErrLost)
		}
		fresh := e.Take(pod.Lock("job"))
		for _, h := range holds {
			e.Is(h.Release(), sdk.ErrLost)
		}
		e.Busy(e.pod().Lock("job"))
		e.OK(fresh.Release())
	}},
	{name: "an attempt on a revoked lease takes a new one", run: func(e *env) {
		pod := e.pod()
		old := e.Take(pod.Lock("other"))
		e.OK(pod.Link.RevokeLeases(e.Ctx))
		e.Take(pod.Lock("job"))
		e.lostTo(old.Context(), 0, sdk.LossRevoked)
	}},
	{name: "a removed claim costs only its own hold", run: func(e *env) {
		pod := e.alertPod()
		lost, kept := e.Take(pod.Lock("job")), e.Take(pod.Lock("other"))
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(job)[0]))
		e.lostTo(lost.Context(), often, sdk.LossRemoved)
		e.renews(pod)
		e.OK(kept.Release())
	}},
	{name: "Release finds a loss that no renewal has", run: func(e *env) {
		pod := e.pod()
		h := e.Take(pod.Lock("job"))
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(job)[0]))
		e.Is(h.Release(), sdk.ErrLost)
		h = e.Take(pod.Lock("job"))
		e.OK(pod.Link.RevokeLeases(e.Ctx))
		e.Is(h.Release(), sdk.ErrLost)
	}},
	{name: "a lost hold keeps its claim until Release", run: func(e *env) {
		h := e.Take(e.alertPod().Lock("job", sdk.WithMaxHold(often)))
		waiter := e.Line(e.pod().Lock("job"), job)
		e.lostTo(h.Context(), often, sdk.LossMaxHold)
		time.Sleep(2 * often)
		waiter.Blocked()
		e.Is(h.Release(), sdk.ErrLost)
		waiter.Granted(0)
	}},
	{name: "a lost hold's claim goes when the margin ends", sleeps: true, run: func(e *env) {
		start := time.Now()
		h := e.Take(e.mortalPod().Lock("job", sdk.WithMaxHold(often)))
		e.expires("the claim of a hung holder", start, often+margin, e.emptied(job))
		e.LostTo(h.Err(), sdk.LossMaxHold)
	}},
	{name: "an evicted holder is told and keeps its claim", needs: notifiesEvictions, run: func(e *env) {
		h := e.Take(e.pod().Lock("job"))
		held := e.Claims(job)
		e.OK(e.evict(held[0], "stuck since noon", false))
		e.lostTo(h.Context(), 0, sdk.LossEvicted)
		e.Says(h.Err(), "stuck since noon")
		e.queueIs(job, held...)
		e.Is(h.Release(), sdk.ErrLost)
		e.Queued(job, 0)
	}},
}

// renews waits until an alert pod has begun two more renewals, and so finished one.
func (e *env) renews(pod *rig.Pod) {
	e.Helper()
	want := pod.Link.Count(rig.Renew) + 2
	e.Within(rig.Bound, "the client renews", func() bool { return pod.Link.Count(rig.Renew) >= want })
}
