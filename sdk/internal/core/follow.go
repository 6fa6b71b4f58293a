package core

import (
	"iter"
	"time"

	"github.com/coco/coco/internal/list"
	"github.com/coco/coco/sdk/store"
)

const (
	// Linger is the least time for which a queue counts as contended, and keeps its mirror, after this
	// client last met others in it.
	Linger = 2 * time.Second
	// openingTime is how long a plan may take over its first answer, however impatient the client is.
	openingTime = 4 * time.Second
)

// Mode is a way to follow a queue.
type Mode uint8

const (
	// Idle follows nothing.
	Idle Mode = iota
	// Mirror watches the whole queue, and reports each change with [Queue.Changed].
	Mirror
	// AwaitTurn waits until Ahead has left, and reports that with [Queue.Turn]. This client's first
	// waiter can only be admitted once the claim just ahead of it has left, so in a crowd it is enough
	// to watch that one claim.
	AwaitTurn
	// Reread reads the queue once, and reports it with [Queue.Reread], to find out which claim to watch.
	Reread
)

// Plan says how to follow the queue until the next [Follow]. Each report names the plan that it
// comes from, and one from a plan that has been replaced is ignored.
type Plan struct {
	Mode Mode
	// Mine and Ahead are set for AwaitTurn.
	Mine  *Claim
	Ahead *store.Claim

	// synced says that a mirror has delivered the queue, and keeps the view up to date.
	synced bool
	// spent says that the plan will report nothing more of use.
	spent     bool
	silentFor time.Duration
}

// replan keeps the present plan for as long as it serves, and otherwise starts the one that does.
func (q *Queue) replan() {
	q.waiters.dropWhile(func(cl *Claim) bool { return cl.state != Waiting })
	present := q.plan
	switch {
	case len(q.waiters) == 0:
		// A mirror is kept for the next waiter, unless it costs traffic.
		lingers := present.Mode == Mirror && !present.spent && q.contended && q.config.Notifies && !q.crowded()
		if present.Mode != Idle && !lingers {
			q.follow(Plan{Mode: Idle})
		}
	case !q.crowded():
		if present.Mode != Mirror || present.spent {
			q.follow(Plan{Mode: Mirror})
		}
	case !present.spent && (present.Mode == Reread || present.Mode == AwaitTurn && present.Mine.state == Waiting):
		// The answer that the plan is waiting for is still needed.
	default:
		if first, place := q.firstWaiter(); first == nil {
			q.follow(Plan{Mode: Reread})
		} else {
			q.follow(Plan{Mode: AwaitTurn, Mine: first, Ahead: place.Prev().Value.Claim})
		}
	}
}

func (q *Queue) follow(p Plan) {
	q.plan = &p
	q.emit(Effect{Action: Follow, Plan: q.plan})
}

func (q *Queue) crowded() bool {
	return q.config.Crowd > 0 && q.view.clients > q.config.Crowd && !q.nonExclusive
}

// firstWaiter returns the foremost of this client's waiters that the view has, and its place there.
func (q *Queue) firstWaiter() (*Claim, *list.Element[entry]) {
	if len(q.waiters) > 0 {
		if place := q.view.find(&q.waiters[0].Claim); place != nil && !place.Value.admitted {
			return q.waiters[0], place
		}
	}
	return nil, nil
}

// Changed reports a change that a Mirror has seen.
func (q *Queue) Changed(p *Plan, change store.Change) []Effect {
	if p != q.plan {
		return nil
	}
	p.synced, p.silentFor = q.config.Notifies, 0
	q.apply(change)
	return q.finish()
}

// Turn reports the end of an AwaitTurn, and whether the store saw Mine at the very front.
func (q *Queue) Turn(p *Plan, first bool) []Effect {
	if p != q.plan {
		return nil
	}
	if first {
		p.spent = true
		q.apply(store.Change{Left: q.view.keysBefore(p.Mine.Token), Horizon: q.view.horizon})
	} else {
		q.follow(Plan{Mode: Reread})
	}
	return q.finish()
}

// Reread reports what a Reread has read.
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

// Broke reports that the caller has given up on a plan.
func (q *Queue) Broke(p *Plan) []Effect {
	p.spent = true
	return q.finish()
}

func (q *Queue) noteContention() {
	if q.calmFor = 0; !q.contended {
		q.contended = true
		q.emit(Effect{Action: ScheduleTick})
	}
}

// Tick reports that time has passed since ScheduleTick. A calm queue drops its view and its mirror.
// A plan that has been silent for longer than patience is started again, so that a lost notification
// cannot leave a waiter stuck. A patience of zero is endless.
func (q *Queue) Tick(elapsed, patience time.Duration) []Effect {
	p := q.plan
	q.calmFor += elapsed
	p.silentFor += elapsed
	if len(q.waiters) == 0 && q.calmFor > Linger {
		q.contended, q.view, q.unseen = false, View{}, nil
		return q.finish()
	}
	if len(q.waiters) > 0 && patience > 0 && p.silentFor > patience && (p.synced || p.silentFor > openingTime) {
		p.spent = true
	}
	q.emit(Effect{Action: ScheduleTick})
	return q.finish()
}

// Blockers returns this client's first waiter, or nil, and the claims ahead of it. They come nearest
// first, each with whether it is admitted.
func (q *Queue) Blockers() (*Claim, iter.Seq2[*store.Claim, bool]) {
	first, place := q.firstWaiter()
	return first, func(yield func(*store.Claim, bool) bool) {
		for e := place.Prev(); e != nil && yield(e.Value.Claim, e.Value.admitted); {
			e = e.Prev()
		}
	}
}

// MayMissRemoval reports whether a waiter could be handed the resource by another of this client's
// waiters without anyone having noticed that its own claim was taken out of the store.
func (q *Queue) MayMissRemoval() bool { return len(q.waiters) > 1 && q.plan.Mode != Mirror }
