package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func byToken(a, b store.Claim) int { return cmp.Compare(a.Token, b.Token) }

// stampede enqueues n claims at once through the leases, and returns those that got in, in token order.
func (e *env) stampede(r store.Resource, n int, opts store.EnqueueOptions, leases []*holder) []store.Claim {
	e.Helper()
	claims, placements := make([]store.Claim, n), make([]store.Placement, n)
	e.Together(n, func(ctx context.Context, i int) (err error) {
		h := leases[i%len(leases)]
		claims[i], placements[i], err = h.put(ctx, h.claim(r), opts)
		return err
	})
	queued := slices.DeleteFunc(slices.Clone(claims), func(c store.Claim) bool { return c.Token == 0 })
	e.True(len(queued) > 0, "none of %d claims got into an empty queue", n)
	slices.SortFunc(queued, byToken)
	for i, placed := range placements {
		e.True(!placed.First || sameClaim(claims[i], queued[0]), "%+v was called first, behind %+v", claims[i], queued[0])
		if placed.Queue != nil && placed.Token != 0 {
			peeked := placed.Queue.Claims
			e.True(len(peeked) <= len(queued) && len(peeked) > 0 && peeked[len(peeked)-1].Token >= placed.Token,
				"the queue that came with token %d is %+v", placed.Token, peeked)
			e.sameClaims("the queue that came with a claim", peeked, queued[:len(peeked)]...)
			e.horizonFits(placed.Queue.Horizon, peeked, queued[len(peeked):])
		}
	}
	e.queueIs(r, queued...)
	return queued
}

func (e *env) horizonFits(horizon int64, earlier, later []store.Claim) {
	e.Helper()
	for _, c := range earlier {
		e.True(c.Token <= horizon, "the horizon %d is below the earlier token %d", horizon, c.Token)
	}
	for _, c := range later {
		e.True(c.Token > horizon, "the horizon %d is not below the later token %d", horizon, c.Token)
	}
}

func (e *env) horizon(r store.Resource) int64 {
	e.Helper()
	q, err := e.Store.Queue(e.Ctx, r)
	e.OK(err)
	return q.Horizon
}

// detailed makes a claim that uses every field.
func (h *holder) detailed(r store.Resource) store.Claim {
	c := h.claim(r)
	c.Weight, c.Limit = 3, math.MaxInt32
	c.Under = store.ClaimRef{Lease: math.MaxInt64 - 1, ID: math.MaxInt64 - 2}
	c.Note, c.Value = strings.Repeat("注", 256), "10.0.0.1:80 \"{}\"\n\x00<é>\\"
	return c
}

func (e *env) sameDetails(got, want store.Claim) {
	e.Helper()
	if got.Since.Sub(want.Since).Abs() <= time.Millisecond {
		got.Since = want.Since
	}
	rig.Equal(e.Rig, "the claim", got, want)
}

var queueCases = []testCase{
	{name: "a claim keeps its fields", run: func(e *env) {
		h := e.grant(long)
		reader := h.claim(job)
		reader.Limit = store.NoLimit
		for i, c := range []store.Claim{h.detailed(job), reader} {
			c.Key, c.Token = "ignored", math.MaxInt64
			c, _ = h.place(c, store.EnqueueOptions{})
			e.True(c.Token > 0 && c.Token < math.MaxInt64, "got the token %d", c.Token)
			e.sameDetails(e.Queued(job, i+1)[i], c)
		}
	}},
	{name: "claims keep their order", run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		first, second, third, fourth := b.join(job), a.join(job), b.join(job), a.join(job)
		e.queueIs(job, first, second, third, fourth)
		a.leave(second)
		b.leave(first)
		fifth := b.join(job)
		e.queueIs(job, third, fourth, fifth)
		e.True(slices.IsSortedFunc(e.Claims(job), byToken), "the queue is not in token order")
	}},
	{name: "tokens rise past an empty queue", run: func(e *env) {
		var earlier []store.Claim
		for range 3 {
			h := e.grant(long)
			for range 2 {
				before := e.horizon(job)
				c := h.join(job)
				e.horizonFits(before, earlier, []store.Claim{c})
				earlier = append(earlier, c)
				e.horizonFits(e.horizon(job), earlier, nil)
				h.leave(c)
			}
			h.end(store.Clean)
		}
	}},
	{name: "the horizon covers claims that left from the back", run: func(e *env) {
		h := e.grant(long)
		first, second, gone := h.join(job), h.join(job), h.join(job)
		h.leave(gone)
		horizons := []int64{e.horizon(job)}
		if _, placed := h.place(second, store.EnqueueOptions{Peek: true}); placed.Queue != nil {
			e.sameClaims("the queue that came with a repeated claim", placed.Queue.Claims, first, second)
			horizons = append(horizons, placed.Queue.Horizon)
		}
		later := h.join(job)
		for _, horizon := range horizons {
			e.horizonFits(horizon, []store.Claim{gone}, []store.Claim{later})
		}
	}},
	{name: "a read lists every claim up to its horizon", run: func(e *env) {
		const rounds = 10
		h := e.grant(long)
		writer := e.Go(func(ctx context.Context) (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				time.Sleep(time.Millisecond)
				_, err = h.Enqueue(ctx, h.claim(job), store.EnqueueOptions{})
			}
			return err
		})
		var reads []store.Queue
		for range rounds {
			q, err := e.Store.Queue(e.Ctx, job)
			e.OK(err)
			reads = append(reads, q)
			time.Sleep(time.Millisecond)
		}
		e.OK(writer.Within(e.Limit))
		// No claim has left, so each read must have listed the front of the final queue.
		all := e.Queued(job, rounds)
		for _, q := range reads {
			listed := min(len(q.Claims), rounds)
			e.sameClaims("a read among writes", q.Claims, all[:listed]...)
			e.horizonFits(q.Horizon, all[:listed], all[listed:])
		}
	}},
	{name: "concurrent claims get one order", run: func(e *env) {
		const n = 150 // More than one batch of a store that batches.
		queued := e.stampede(job, n, store.EnqueueOptions{Peek: true}, []*holder{e.grant(long), e.grant(long)})
		keys, tokens := map[string]bool{}, map[int64]bool{}
		for _, c := range queued {
			keys[c.Key], tokens[c.Token] = true, true
		}
		rig.Equal(e.Rig, "distinct keys", len(keys), n)
		rig.Equal(e.Rig, "distinct tokens", len(tokens), n)
	}},
	{name: "First is never said behind a claim", run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		first := a.join(job)
		for _, h := range []*holder{a, b} {
			c, placed := h.place(h.claim(job), store.EnqueueOptions{Peek: true})
			e.True(!placed.First, "a claim behind another was called first")
			if placed.Queue != nil {
				e.sameClaims("the queue that came with the claim", placed.Queue.Claims, first, c)
			}
			_, placed = h.place(c, store.EnqueueOptions{})
			e.True(!placed.First, "a repeated claim behind another was called first")
			h.leave(c)
		}
	}},
	{name: "IfEmpty writes only to an empty queue", run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		ifEmpty := store.EnqueueOptions{IfEmpty: true}
		first, _ := a.place(a.claim(job), ifEmpty)
		for _, h := range []*holder{a, b} {
			_, placed := h.place(h.claim(job), ifEmpty)
			e.True(placed.Token == 0 && !placed.First, "IfEmpty behind a claim gave %+v", placed)
		}
		e.queueIs(job, first)
		b.claimsAre()
		a.leave(first)
		next, _ := b.place(b.claim(job), ifEmpty)
		e.queueIs(job, next)
	}},
	{name: "IfEmpty lets one of many in", run: func(e *env) {
		leases := []*holder{e.grant(long), e.grant(long), e.grant(long)}
		for round := range 4 {
			queued := e.stampede(rig.Lock(fmt.Sprint("job", round)), 12, store.EnqueueOptions{IfEmpty: true}, leases)
			rig.Equal(e.Rig, "claims let in", len(queued), 1)
		}
	}},
	{name: "a repeated Enqueue writes nothing", run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		claims := []store.Claim{a.join(job), b.join(job), a.join(job)}
		for _, opts := range []store.EnqueueOptions{{}, {IfEmpty: true}, {Peek: true}} {
			for i, h := range []*holder{a, b, a} {
				again := claims[i]
				again.Key, again.Token = "", 0
				again, _ = h.place(again, opts)
				e.sameClaims("the repeated claim", []store.Claim{again}, claims[i])
			}
		}
		e.queueIs(job, claims...)
	}},
	{name: "an Enqueue that was given up can be repeated and removed", run: func(e *env) {
		h := e.grant(long)
		for patience := range 6 {
			c := h.claim(job)
			hasty, cancel := context.WithTimeout(e.Ctx, time.Duration(patience*patience)*100*time.Microsecond)
			_, _ = h.Enqueue(hasty, c, store.EnqueueOptions{}) // Any outcome will do.
			cancel()
			c, _ = h.place(c, store.EnqueueOptions{})
			copies := slices.DeleteFunc(slices.Clone(e.Claims(job)), func(q store.Claim) bool { return q.ID != c.ID })
			e.sameClaims("the claims with one id", copies, c)
			h.leave(c)
		}
	}},
	{name: "Remove takes only the claim it names", run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		mine, theirs := a.join(job), b.join(job)
		stale := mine
		stale.Token++
		e.Is(a.Remove(e.Ctx, stale), store.ErrNoClaim)
		e.Is(a.Remove(e.Ctx, a.claim(job)), store.ErrNoClaim)
		e.queueIs(job, mine, theirs)

		a.leave(mine)
		later := a.join(job)
		unanswered := mine
		unanswered.Key, unanswered.Token = "", 0
		for _, again := range []store.Claim{mine, unanswered} {
			err := a.Remove(e.Ctx, again)
			e.Is(err, store.ErrNoClaim)
			_, evicted := errors.AsType[*store.Eviction](err)
			e.True(!evicted, "a repeated Remove was answered with %q", err)
		}
		e.queueIs(job, theirs, later)
	}},
	{name: "Remove needs no key or token", run: func(e *env) {
		h := e.grant(long)
		first, unanswered := h.join(job), h.claim(job)
		h.place(unanswered, store.EnqueueOptions{})
		h.leave(unanswered)
		e.queueIs(job, first)
	}},
	{name: "a late Enqueue is listed and can be removed", run: func(e *env) {
		h := e.grant(long)
		late := h.claim(job)
		e.Is(h.Remove(e.Ctx, late), store.ErrNoClaim)
		later := h.join(job)
		late, _ = h.place(late, store.EnqueueOptions{})
		e.queueIs(job, later, late)
		listed, err := h.Claims(e.Ctx)
		e.OK(err)
		for _, c := range listed {
			if c.ID == late.ID {
				h.leave(c)
			}
		}
		e.queueIs(job, later)
	}},
	{name: "every read sees the writes before it", run: func(e *env) {
		leases := []*holder{e.grant(long), e.grant(long)}
		listed := func(ctx context.Context, c store.Claim, want bool) error {
			q, err := e.Store.Queue(ctx, job)
			got := slices.ContainsFunc(q.Claims, func(other store.Claim) bool { return sameClaim(other, c) })
			if err == nil && (got != want || q.Horizon < c.Token) {
				return fmt.Errorf("claim %+v should be listed: %t; got %+v", c, want, q)
			}
			return err
		}
		e.Together(6, func(ctx context.Context, i int) (err error) {
			h := leases[i%len(leases)]
			for round := 0; round < 5 && err == nil; round++ {
				c, _, putErr := h.put(ctx, h.claim(job), store.EnqueueOptions{})
				err = errors.Join(putErr, listed(ctx, c, true), h.Remove(ctx, c), listed(ctx, c, false))
			}
			return err
		})
	}},
}
