package core

import (
	"iter"
	"time"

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
	// AwaitTurn waits for claims ahead of this client's first waiter to leave, in the way that Watch says.
	AwaitTurn
	// Reread reads the queue once, to find out which claims to watch.
	Reread
)

// Plan says how to follow the queue until the next [Follow]. Each report names the plan that it
// comes from, and one from a plan that has been replaced is ignored.
type Plan struct {
	Mode Mode
	// Mine is the waiter that an AwaitTurn or a Reread is for.
	Mine *Claim
	// Watch is set for AwaitTurn, and Ahead has the claims that it waits for, in token order.
	Watch Watch
	Ahead []store.Claim
	// Reach is how many claims ahead of Mine to read, and Known has some that need not be read again. A Reread
	// with no Reach reads the whole queue.
	Reach int
	Known []store.Claim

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
	case !present.spent && present.Mine == q.waiters[0]:
		// The answer that the plan is waiting for is still needed.
	case !present.spent && present.Mode == Reread && present.Reach == 0:
		// So is the whole queue, whoever is first by now.
	default:
		q.follow(q.planInCrowd(q.waiters[0]))
	}
}

func (q *Queue) follow(p Plan) {
	q.plan = &p
	q.emit(Effect{Action: Follow, Plan: q.plan})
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
		q.contended, q.view, q.unseen, q.glimpse = false, View{}, nil, glimpse{}
		return q.finish()
	}
	if len(q.waiters) > 0 && patience > 0 && p.silentFor > patience && (p.synced || p.silentFor > openingTime) {
		p.spent = true
	}
	q.emit(Effect{Action: ScheduleTick})
	return q.finish()
}

// Blockers returns this client's first waiter, or nil, and the claims known to be ahead of it. They come
// nearest first, each with whether it is admitted.
func (q *Queue) Blockers() (*Claim, iter.Seq2[*store.Claim, bool]) {
	if len(q.waiters) > 0 {
		if ahead, _ := q.knownAhead(q.waiters[0]); ahead != nil {
			return q.waiters[0], ahead
		}
	}
	return nil, nil
}

// MayMissRemoval reports whether a waiter could be handed the resource by another of this client's
// waiters without anyone having noticed that its own claim was taken out of the store.
func (q *Queue) MayMissRemoval() bool { return len(q.waiters) > 1 && q.plan.Mode != Mirror }
