package storetest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func (h *holder) claimsAre(want ...store.Claim) {
	h.env.Helper()
	got, err := h.Claims(h.env.Ctx)
	h.env.OK(err)
	byID := func(a, b store.Claim) int { return cmp.Compare(a.ID, b.ID) }
	h.env.sameClaims("the claims of a lease",
		slices.SortedFunc(slices.Values(got), byID), slices.SortedFunc(slices.Values(want), byID)...)
}

// doomed queues a claim on a lease that nobody renews, and says when that lease was asked for.
// On a machine so slow that the lease ends first, it asks for a longer one.
func (e *env) doomed(r store.Resource, ttl time.Duration) (h *holder, c store.Claim, start time.Time, _ time.Duration) {
	e.Helper()
	for ; ; ttl *= 2 {
		start = time.Now()
		h = e.grant(ttl)
		c, _, err := h.put(e.Ctx, h.claim(r), store.EnqueueOptions{})
		if !errors.Is(err, store.ErrNoLease) || time.Since(start) < ttl {
			e.OK(err)
			return h, c, start, ttl
		}
	}
}

func (e *env) emptied(r store.Resource) func() bool {
	return func() bool { return len(e.Claims(r)) == 0 }
}

var leaseCases = []testCase{
	{name: "ids are positive and never reused", run: func(e *env) {
		seen := map[store.LeaseID]bool{}
		for i := range 6 {
			h := e.grant(long)
			e.True(h.ID() > 0 && !seen[h.ID()], "got the lease id %d after %v", h.ID(), seen)
			seen[h.ID()] = true
			if i%2 == 0 {
				h.end(store.Clean)
			}
		}
	}},
	{name: "Owners names each lease", run: func(e *env) {
		first, ended := e.grant(long), e.grant(long)
		ended.end(store.Clean)
		other := store.Owner{Name: "other"}
		second, err := e.Store.Grant(e.Ctx, other, long)
		e.OK(err)
		e.Undo(func(ctx context.Context) { _ = second.Close(ctx, store.Clean) })
		owners, err := e.Store.Owners(e.Ctx, []store.LeaseID{first.ID(), ended.ID(), second.ID(), first.ID()})
		e.OK(err)
		rig.Equal(e.Rig, "the first owner", owners[first.ID()], someone)
		rig.Equal(e.Rig, "the second owner", owners[second.ID()], other)
	}},
	{name: "Owners takes many leases", run: func(e *env) {
		h := e.grant(long)
		ids := make([]store.LeaseID, 300)
		for i := range ids {
			ids[i] = h.ID() ^ store.LeaseID(len(ids)-1-i)<<40
		}
		owners, err := e.Store.Owners(e.Ctx, ids)
		e.OK(err)
		rig.Equal(e.Rig, "the owner", owners[h.ID()], someone)
	}},
	{name: "Claims lists its own", run: func(e *env) {
		mine, theirs := e.grant(long), e.grant(long)
		mine.claimsAre()
		first, other, second, third := mine.join(job), theirs.join(job), mine.join(job), mine.join(onceJob)
		mine.claimsAre(first, second, third)
		mine.leave(second)
		mine.claimsAre(first, third)
		theirs.claimsAre(other)
	}},
	{name: "renewals may overlap", run: func(e *env) {
		h := e.grant(long)
		e.Together(8, func(ctx context.Context, _ int) error { return h.Renew(ctx) })
	}},
	{name: "Close takes its claims and no others", run: func(e *env) {
		stayer := e.grant(long)
		stays := stayer.join(job)
		for _, how := range []store.Ending{store.Clean, store.Lost} {
			h := e.grant(long)
			c := h.join(job)
			h.join(onceJob)
			h.end(how)
			e.queueIs(job, stays)
			e.queueIs(onceJob)
			e.Is(h.Remove(e.Ctx, c), store.ErrNoLease)
		}
	}},
	{name: "Close may be repeated after an error", run: func(e *env) {
		h := e.grant(long)
		h.join(job)
		ended, cancel := context.WithCancel(e.Ctx)
		cancel()
		if h.Close(ended, store.Clean) != nil {
			h.end(store.Clean)
		}
		h.closed = true
		e.queueIs(job)
	}},
	{name: "an abandoned lease keeps its claims until Remove", run: func(e *env) {
		h := e.grant(long)
		c := h.join(job)
		h.end(store.Abandoned)
		e.queueIs(job, c)
		h.leave(c)
		e.queueIs(job)
	}},
	{name: "an abandoned lease expires", sleeps: true, run: func(e *env) {
		h, _, start, ttl := e.doomed(job, short)
		h.end(store.Abandoned)
		e.expires("the lease", start, ttl, e.emptied(job))
	}},
	{name: "expiry is never early and is final", sleeps: true, run: func(e *env) {
		// A store that counts in seconds must round this up.
		h, c, start, ttl := e.doomed(onceJob, short+900*time.Millisecond)
		stays := e.grant(long).join(job)
		e.expires("the lease", start, ttl, e.emptied(onceJob))
		e.Is(h.Renew(e.Ctx), store.ErrNoLease)
		e.Is(rig.Err(h.Enqueue(e.Ctx, h.claim(onceJob), store.EnqueueOptions{})), store.ErrNoLease)
		e.Is(rig.Err(h.Enqueue(e.Ctx, c, store.EnqueueOptions{})), store.ErrNoLease)
		e.Is(rig.Err(h.Claims(e.Ctx)), store.ErrNoLease)
		e.Is(h.Remove(e.Ctx, c), store.ErrNoLease)
		e.notOwner(h.RecordRun(e.Ctx, c, "monday", long))
		e.Is(h.Renew(e.Ctx), store.ErrNoLease)
		e.queueIs(onceJob)
		e.queueIs(job, stays)
		next := e.grant(long).join(onceJob)
		e.True(next.Token > c.Token, "the token %d follows the expired %d", next.Token, c.Token)
		h.end(store.Lost)
		e.queueIs(onceJob, next)
	}},
	{name: "Renew gives the whole ttl again", sleeps: true, run: func(e *env) {
		h, _, renewed, ttl := e.doomed(job, short)
		for range 4 {
			time.Sleep(short / 4)
			sent := time.Now()
			err := h.Renew(e.Ctx)
			if errors.Is(err, store.ErrNoLease) {
				break // Right only if the machine stalled, which expires checks.
			}
			e.OK(err)
			renewed = sent
		}
		e.expires("the renewed lease", renewed, ttl, e.emptied(job))
	}},
}
