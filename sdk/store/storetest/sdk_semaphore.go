package storetest

import (
	"context"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var permits = store.Resource{Kind: store.KindSemaphore, Name: "job"}

var semaphoreCases = []testCase{
	{name: "it gives all its permits and no more", run: func(e *env) {
		a, b := e.pod(), e.pod()
		light, heavy := e.Take(a.Semaphore("job", 4)), e.Take(b.Semaphore("job", 4, sdk.WithWeight(2)))
		e.Busy(a.Semaphore("job", 4, sdk.WithWeight(2)))
		last := e.Take(a.Semaphore("job", 4))
		e.Busy(b.Semaphore("job", 4))
		tokens := map[int64]bool{light.Token(): true, heavy.Token(): true, last.Token(): true}
		rig.Equal(e.Rig, "distinct tokens", len(tokens), 3)
		e.Queued(permits, 3)
		waiters := []*rig.Waiter{e.Line(a.Semaphore("job", 4), permits), e.Line(b.Semaphore("job", 4), permits)}
		e.statusIs(a.Semaphore("job", 4), 3, 2)
		e.OK(heavy.Release())
		waiters[0].Granted(0)
		waiters[1].Granted(0)
	}},
	{name: "weights never add up past the limit", run: func(e *env) {
		pods, room := []*rig.Pod{e.pod(), e.pod(), e.pod()}, rig.Room{Capacity: 5}
		e.Together(24, func(ctx context.Context, i int) error {
			weight := 1 + i%4
			return pods[i%3].Semaphore("job", 5, forever, sdk.WithWeight(weight)).Do(ctx, func(context.Context) error {
				return room.Visit(int64(weight), moment)
			})
		})
		e.queueIs(permits)
	}},
	{name: "many attempts at once take every permit", run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		rig.Equal(e.Rig, "winners", len(e.rush(9, func(i int) rig.Acquirer { return pods[i%3].Semaphore("job", 3) })), 3)
	}},
	{name: "a large request is not starved", run: func(e *env) {
		small, other := e.pod().Semaphore("job", 3), e.pod()
		h := e.Take(small)
		large := e.Line(other.Semaphore("job", 3, sdk.WithWeight(3)), permits)
		behind := e.Line(small, permits)
		e.Busy(small)
		e.OK(h.Release())
		h = large.Granted(0)
		behind.Blocked()
		e.OK(h.Release())
		behind.Granted(0)
	}},
	{name: "a waiter that gives up lets those behind it in", run: func(e *env) {
		small := e.pod().Semaphore("job", 3)
		e.Take(small)
		large := e.Line(e.pod().Semaphore("job", 3, sdk.WithWeight(3)), permits)
		behind := e.Line(small, permits)
		large.Cancel()
		behind.Granted(0)
	}},
	{name: "the smallest limit ahead applies", run: func(e *env) {
		narrow, wide := e.pod().Semaphore("job", 2), e.pod().Semaphore("job", 4)
		strict := e.Take(narrow)
		e.Take(wide)
		waiter := e.Line(wide, permits)
		waiter.Blocked()
		e.OK(strict.Release())
		waiter.Granted(0)
		e.Busy(narrow)
		e.Take(wide)
	}},
	{name: "it does not re-enter", run: func(e *env) {
		semaphore := e.pod().Semaphore("job", 2)
		second := e.under(e.Take(semaphore), semaphore)
		e.Is(e.Attempt(second.Context(), semaphore, 0), sdk.ErrTimeout)
	}},
	{name: "a dead holder's permits return and the others keep theirs", sleeps: true, run: func(e *env) {
		survivor, victim := e.pod(), e.mortalPod()
		kept := e.Take(survivor.Semaphore("job", 3))
		e.Take(victim.Semaphore("job", 3, sdk.WithWeight(2)))
		waiter := e.Line(e.pod().Semaphore("job", 3, sdk.WithWeight(2)), permits)
		victim.Link.Cut()
		waiter.Granted(mortal)
		e.Busy(survivor.Semaphore("job", 3))
		e.OK(kept.Release())
	}},
}
