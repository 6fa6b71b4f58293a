package core

import (
	"iter"
	"slices"

	"github.com/coco/coco/sdk/store"
)

// Mirrors cost clients times changes. So in a crowd a client follows only what its first waiter needs.
//
// Admission is never written down, and holders leave in any order, so it is not enough to watch one claim.
// A waiter that is far from its turn watches a blocking set: claims ahead of it such that the rule refuses
// it while they all remain. Behind a semaphore with three permits, those are the three nearest. When one of
// them leaves, the client reads what is ahead now. Once that is little, it watches all of it, and is granted
// by the departures alone.

const (
	// maxWidth is the largest blocking set that is worth a watch on each of its claims, and maxDepth how far
	// ahead of a waiter one is looked for. Beyond either, a mirror costs less.
	maxWidth, maxDepth = 64, 1024
	// leadTurns is how many turns before its own a waiter begins to watch everything ahead. That takes
	// two round trips, which would otherwise be added to each turn.
	leadTurns = 2
	// fewWaiters is how many waiters of one client each read what is ahead of them. More share one read of
	// the whole queue, which can also admit them all at once.
	fewWaiters = 3
	// peekCrowds is how many large crowds a queue may have and still be worth copying with each write.
	peekCrowds = 3
)

// Watch says which departures an AwaitTurn waits for.
type Watch uint8

const (
	// Predecessor waits for the one claim of Ahead, and reports with [Queue.Turn] whether Mine is first then.
	Predecessor Watch = iota
	// AnyAhead waits for any claim of Ahead, which has a blocking set, and reports that with [Queue.Turn].
	AnyAhead
	// AllAhead reads what is ahead of Mine, and reports that with [Queue.ReadAhead], and again after each departure.
	AllAhead
)

// glimpse is some of the claims ahead of a waiter, from a read that did not reach the front.
type glimpse struct {
	mine   *Claim
	claims []store.Claim
	// reach is how many were asked for.
	reach int
}

// takesTurns reports whether this client's waiters can each wait for their predecessor alone.
func (q *Queue) takesTurns() bool {
	return q.config.Crowd > 0 && !q.nonExclusive
}

func (q *Queue) crowded() bool {
	if q.takesTurns() {
		return q.view.clients > q.config.Crowd
	}
	return q.config.LargeCrowd > 0 && q.view.clients > q.config.LargeCrowd && q.width <= maxWidth
}

// tooLongToCopy reports whether a read of what is ahead costs a waiter less than a copy of the queue.
func (q *Queue) tooLongToCopy() bool {
	return q.crowded() && q.config.LargeCrowd > 0 && q.view.clients > peekCrowds*q.config.LargeCrowd
}

// noteLength takes a queue that is too long to copy for a crowd, so that a newcomer does not begin with a mirror.
// The members of a fleet never wait, and need all of the queue to learn so.
func (q *Queue) noteLength(cl *Claim, length int) {
	fleet := cl.Resource.Kind == store.KindGroup || cl.Resource.Kind == store.KindPartitionSet
	if clients := length - q.live + 1; !fleet && q.config.LargeCrowd > 0 && clients > peekCrowds*q.config.LargeCrowd {
		q.view.clients = clients
	}
}

// widthOf guesses how many claims like c hold at once.
func widthOf(c *store.Claim) int {
	if c.Limit == store.NoLimit {
		return 2 // Readers come in short runs between writers, or else they do not wait.
	}
	return (c.Limit + c.Weight - 1) / c.Weight
}

// lead is leadTurns in claims.
func (q *Queue) lead() int { return min(leadTurns*q.width, q.config.MaxLead) }

// reach is how many claims a first read asks for: a likely blocking set, the lead, and one to spare.
func (q *Queue) reach() int { return q.width + q.lead() + 1 }

// knownAhead returns what is known to be ahead of a waiter, nearest first and each with whether it is admitted,
// and whether that reaches the front. It returns nil if no picture has the waiter.
func (q *Queue) knownAhead(mine *Claim) (_ iter.Seq2[*store.Claim, bool], all bool) {
	if q.glimpse.mine == mine {
		return (&Reading{Queue: store.Queue{Claims: q.glimpse.claims}}).Backward, false
	}
	place := q.view.find(&mine.Claim)
	if place == nil || place.Value.admitted {
		return nil, false
	}
	return func(yield func(*store.Claim, bool) bool) {
		for e := place.Prev(); e != nil && yield(e.Value.Claim, e.Value.admitted); {
			e = e.Prev()
		}
	}, true
}

// planInCrowd returns the plan for this client's first waiter.
func (q *Queue) planInCrowd(mine *Claim) Plan {
	ahead, all := q.knownAhead(mine)
	if ahead == nil {
		return q.planToRead(mine, q.reach())
	}
	var nearest, blocking []store.Claim
	var load store.Load
	depth := 0
	for c := range ahead {
		if q.takesTurns() {
			return Plan{Mode: AwaitTurn, Watch: Predecessor, Mine: mine, Ahead: []store.Claim{*c}}
		}
		if blocking != nil && len(nearest) >= 2*(depth+q.lead()) {
			all = false
			break
		}
		if nearest = append(nearest, *c); blocking != nil {
			continue
		}
		if depth++; depth > maxDepth {
			q.width = depth
			return Plan{Mode: Mirror}
		}
		if load.Add(c); !load.Admits(&mine.Claim) {
			blocking = blockingSet(&mine.Claim, nearest)
		}
	}
	plan := Plan{Mode: AwaitTurn, Watch: AllAhead, Mine: mine, Known: nearest, Reach: 2 * (depth + q.lead())}
	switch {
	case blocking == nil:
		return q.planToRead(mine, 4*q.glimpse.reach)
	case !all:
		// One claim further ahead is likely to leave first, and so wakes the client in good time.
		if early := min(depth+q.lead(), len(nearest)); early > depth {
			blocking = append(blocking, nearest[early-1])
		}
		plan.Watch, plan.Ahead = AnyAhead, blocking
	}
	slices.Reverse(plan.Known)
	slices.Reverse(plan.Ahead)
	return plan
}

// blockingSet is given the fewest nearest claims that refuse mine. If the last does so by itself, as the writer
// ahead of a run of readers does, the others need no watch.
func blockingSet(mine *store.Claim, nearest []store.Claim) []store.Claim {
	last := nearest[len(nearest)-1]
	if store.Admitted([]store.Claim{last, *mine}) < 2 {
		return []store.Claim{last}
	}
	return slices.Clone(nearest)
}

func (q *Queue) planToRead(mine *Claim, reach int) Plan {
	if q.config.LargeCrowd == 0 || len(q.waiters) > fewWaiters && q.view.horizon < mine.Token {
		reach = 0
	}
	return Plan{Mode: Reread, Mine: mine, Reach: reach}
}

// Turn reports the end of an AwaitTurn, and whether the store saw Mine at the very front.
func (q *Queue) Turn(p *Plan, first bool) []Effect {
	if p != q.plan {
		return nil
	}
	switch next := q.planToRead(p.Mine, q.reach()); {
	case first:
		p.spent = true
		q.applyFront(p.Mine, nil)
	case p.Watch == AnyAhead && next.Reach > 0:
		q.follow(Plan{Mode: AwaitTurn, Watch: AllAhead, Mine: p.Mine, Known: p.Known, Reach: p.Reach})
	default:
		q.follow(next)
	}
	return q.finish()
}

// Reread reports what a Reread with no Reach has read.
func (q *Queue) Reread(p *Plan, read *store.Queue) []Effect {
	if p != q.plan {
		return nil
	}
	p.spent = true
	// An equal horizon may still be news, as a store need not raise it when a claim leaves.
	if read.Horizon >= q.view.horizon {
		q.reset(read)
	}
	return q.finish()
}

// ReadAhead reports what a Reread with a Reach has read, or what an AwaitTurn for AllAhead has seen.
func (q *Queue) ReadAhead(p *Plan, read store.Ahead) []Effect {
	if p != q.plan {
		return nil
	}
	p.spent, p.silentFor = p.spent || p.Mode == Reread || !read.All, 0
	if read.Gone {
		q.decide(p.Mine, absent)
		return q.finish()
	}
	if read.All {
		q.applyFront(p.Mine, read.Claims)
	} else {
		q.glimpse = glimpse{p.Mine, read.Claims, p.Reach}
	}
	// Each claim counts as a client's, until a picture of the whole queue tells them apart.
	if q.view.clients = read.Length; p.Mine.state == Granted && p.Mode == Reread {
		// The claim had no need to wait. A copy of the queue would admit the next such one with its write.
		q.view.clients = min(read.Length, peekCrowds*q.config.LargeCrowd)
	}
	return q.finish()
}

// applyFront takes in all the claims that are ahead of mine. They say nothing of the crowd behind it.
func (q *Queue) applyFront(mine *Claim, ahead []store.Claim) {
	if q.view.horizon >= mine.Token {
		q.apply(store.Change{Left: q.view.keysBefore(&mine.Claim, ahead), Horizon: q.view.horizon})
		return
	}
	clients := q.view.clients
	q.reset(&store.Queue{Claims: append(slices.Clip(ahead), mine.Claim), Horizon: mine.Token})
	q.view.clients = clients
}
