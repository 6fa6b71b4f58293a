package storetest

import (
	"context"
	"fmt"
	"slices"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// largeCrowd is enough clients in one queue that each watches only some claims, if the store offers that.
const largeCrowd = 36

var watchesCrowds = implements[store.CrowdWatcher]

func (e *env) crowds() store.CrowdWatcher { return optional[store.CrowdWatcher](e.Store) }

func (e *env) readAhead(mine store.Claim, n int, known ...store.Claim) store.Ahead {
	e.Helper()
	read, err := e.crowds().ReadAhead(e.Ctx, mine, n, known)
	e.OK(err)
	return read
}

func (e *env) watchAhead(mine store.Claim, n int) (*rig.Task, <-chan store.Ahead) {
	return reports(e, func(ctx context.Context, report func(store.Ahead)) error {
		return e.crowds().WatchAhead(ctx, mine, n, nil, report)
	})
}

// aheadBecomes reads reports up to the one with these claims. None may lack any of them.
func (e *env) aheadBecomes(states <-chan store.Ahead, want ...store.Claim) {
	e.Helper()
	for {
		got := rig.Receive(e.Rig, 0, fmt.Sprintf("a report of %+v", want), states)
		if e.True(got.All, "got %+v, want all of %+v", got, want); len(got.Claims) <= len(want) {
			e.sameClaims("the claims ahead", got.Claims, want...)
			return
		}
	}
}

func (e *env) awaitDeparture(mine store.Claim, ahead ...store.Claim) *rig.Task {
	return e.Go(func(ctx context.Context) error { return e.crowds().AwaitDeparture(ctx, mine, ahead) })
}

var crowdCases = []testCase{
	{name: "ReadAhead reads the nearest claims", needs: watchesCrowds, run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		detailed, _ := a.place(a.detailed(job), store.EnqueueOptions{})
		ahead := []store.Claim{detailed, b.join(job), a.join(job), b.join(job), a.join(job)}
		mine := b.join(job)
		a.join(job)
		read := e.readAhead(mine, 2)
		e.True(len(read.Claims) >= 2 && read.All == (len(read.Claims) == len(ahead)), "got %+v", read)
		e.sameClaims("the nearest claims", read.Claims, ahead[len(ahead)-len(read.Claims):]...)
		read = e.readAhead(mine, 20)
		e.sameClaims("all the claims ahead", read.Claims, ahead...)
		e.True(read.All && read.Length == len(ahead)+2, "got %+v", read)
		e.sameDetails(read.Claims[0], detailed)

		a.leave(ahead[2])
		a.join(job) // It may reuse the key of the claim that left.
		e.sameClaims("the known claims that are left", e.readAhead(mine, 20, read.Claims...).Claims, slices.Delete(ahead, 2, 3)...)
		a.end(store.Lost)
		e.sameClaims("the claims of live leases", e.readAhead(mine, 20).Claims, ahead[1], ahead[2])
		b.leave(mine)
		b.join(job)
		e.True(e.readAhead(mine, 20).Gone && e.readAhead(mine, 1).Gone, "a claim that had left was found")
	}},
	{name: "ReadAhead tells apart claims that were written together", needs: watchesCrowds, run: func(e *env) {
		h, claims := e.grant(long), make([]store.Claim, 12)
		for i := range claims {
			claims[i] = h.claim(job)
		}
		e.Together(len(claims), func(ctx context.Context, i int) error {
			_, _, err := h.put(ctx, claims[i], store.EnqueueOptions{})
			return err
		})
		claims = e.Claims(job)
		for i, mine := range claims {
			read := e.readAhead(mine, 1)
			e.True(!read.Gone && (!read.All || len(read.Claims) == i), "got %+v for the claim behind %d others", read, i)
			e.sameClaims("all the claims ahead", e.readAhead(mine, 2*len(claims)).Claims, claims[:i]...)
		}
	}},
	{name: "WatchAhead follows the departures ahead", needs: watchesCrowds, run: func(e *env) {
		a, b, c := e.grant(long), e.grant(long), e.grant(long)
		first, second, third, mine, behind := a.join(job), b.join(job), c.join(job), c.join(job), a.join(job)
		watch, states := e.watchAhead(mine, 10)
		e.aheadBecomes(states, first, second, third)
		a.leave(behind)
		a.leave(first)
		a.join(job) // It may reuse the key of the claim that left.
		e.aheadBecomes(states, second, third)
		b.end(store.Lost)
		e.aheadBecomes(states, third)
		other, _ := e.watchAhead(mine, 10)
		e.stops(other)

		c.end(store.Lost)
		for got := (store.Ahead{}); !got.Gone; {
			got = rig.Receive(e.Rig, 0, "a report that the claim has gone", states)
			e.True(got.Gone || len(got.Claims) == 1, "a claim that left with the one ahead was reported behind %+v", got.Claims)
		}
		e.OK(watch.Wait())
	}},
	{name: "AwaitDeparture waits for any of its claims", needs: watchesCrowds, run: func(e *env) {
		a, b, c := e.grant(long), e.grant(long), e.grant(long)
		head, far, between, near, nearest, mine := a.join(job), a.join(job), a.join(job), b.join(job), a.join(job), c.join(job)
		e.stops(e.awaitDeparture(mine, far, nearest))
		wait := e.awaitDeparture(mine, far, near, nearest)
		a.leave(head)
		a.leave(between)
		wait.Blocked()
		a.leave(far)
		e.OK(wait.Wait())

		a.join(job) // It may reuse the key of the claim that left.
		e.OK(e.awaitDeparture(mine, far, near, nearest).Wait())
		wait = e.awaitDeparture(mine, near, nearest)
		wait.Blocked()
		b.end(store.Clean)
		e.OK(wait.Wait())
	}},
	{name: "a semaphore's crowd is served in order past holders that stay", needs: watchesCrowds, run: func(e *env) {
		const permits = 3
		pool := store.Resource{Kind: store.KindSemaphore, Name: "pool"}
		pods, waiters := make([]*rig.Pod, largeCrowd), make([]*rig.Waiter, largeCrowd)
		for i := range pods {
			pods[i] = e.pod()
			waiters[i] = e.Line(pods[i].Semaphore(pool.Name, permits), pool)
		}
		var holds []*sdk.Hold
		for i, waiter := range waiters {
			if i >= permits {
				// The newest holder leaves, except now and then, so that the oldest have stayed for many turns.
				leaving := len(holds) - 1
				if i%10 == 0 {
					leaving = 0
				}
				e.OK(holds[leaving].Release())
				holds = slices.Delete(holds, leaving, leaving+1)
			}
			holds = append(holds, waiter.Granted(0))
			rig.Equal(e.Rig, "the last admitted token", e.Claims(pool)[len(holds)-1].Token, holds[len(holds)-1].Token())
		}
	}},
}
