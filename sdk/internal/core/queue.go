package core

import (
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Config says how a store can be followed.
type Config struct {
	// Notifies says that the store reports changes. Otherwise a mirror has to poll it.
	Notifies bool
	// Crowd is the number of clients in a queue beyond which each watches only the claim ahead of it,
	// since mirrors cost clients times changes. It is zero if the store cannot watch a single claim.
	Crowd int
	// LargeCrowd is the same for the queues that Crowd does not cover, in which each client watches several
	// claims ahead. It is zero unless the store is a [store.CrowdWatcher].
	LargeCrowd int
	// MaxLead bounds how many claims before its turn a waiter in a large crowd begins to watch all that is ahead.
	MaxLead int
}

// Queue is what one client knows and wants of one resource's queue. It is not safe for concurrent use.
type Queue struct {
	config Config

	// live counts this client's claims that are not Gone, and placing those of them that are Placing and follow no other.
	live, placing int
	// placed has every live claim that has a token, and some that have gone.
	placed line
	// waiters has every claim that is Waiting, and some that were. Between events, its first one is.
	waiters line
	// unseen are placed claims that are newer than the view, and are judged when it catches up.
	unseen line
	// departures are the placed claims that have begun to leave and are not settled, oldest first.
	departures []*Claim
	// front is the highest token that the store has placed first. No claim with a lower one is left there.
	front int64
	// nonExclusive says that this client has made a claim here that can be admitted behind others.
	nonExclusive bool
	// width is how many claims it may take to keep one of this client's out.
	width int

	view    View
	glimpse glimpse
	plan    *Plan
	// contended says that this client has lately met others here, and calmFor how long ago that was.
	// Ticks come for as long as it is set.
	contended bool
	calmFor   time.Duration

	effects []Effect
}

// New returns the state of a queue of which the client knows nothing yet.
func New(config Config) *Queue {
	return &Queue{config: config, plan: &Plan{Mode: Idle}, effects: make([]Effect, 0, 2)}
}

// Add starts a claim, and returns how the caller must write it. The caller then reports Placed, or
// Leave if the write may have happened, or Forget if it did not.
func (q *Queue) Add(c store.Claim, options Options) (*Claim, store.EnqueueOptions) {
	cl := &Claim{Claim: c, options: options}
	q.live++
	if !options.Follows {
		q.placing++
	}
	q.nonExclusive = q.nonExclusive || !cl.Exclusive()
	q.width = max(q.width, widthOf(&cl.Claim))
	// A copy of the queue is worth its cost if it may admit the claim, or if no mirror will place it.
	wantsCopy := q.nonExclusive
	if !options.NoWait {
		wantsCopy = (wantsCopy || q.crowded()) && !q.tooLongToCopy()
	}
	return cl, store.EnqueueOptions{
		IfEmpty: options.NoWait && cl.Exclusive(),
		Peek:    wantsCopy && q.plan.Mode != Mirror && cl.Resource.Kind.CanHold(),
	}
}

// Placed reports where the store has put the claim. The placement has a token.
func (q *Queue) Placed(cl *Claim, p store.Placement) []Effect {
	if cl.state != Placing {
		return nil
	}
	cl.Key, cl.Token = p.Key, p.Token
	q.placed.insert(cl, q.live)
	switch {
	case cl.lost:
		q.leave(cl)
	case !cl.Resource.Kind.CanHold():
		q.setState(cl, Shown)
	default:
		q.setState(cl, Waiting)
		q.join(cl, p)
	}
	return q.finish()
}

// join judges a new waiter by the best that is known: the store's word, or else the view.
func (q *Queue) join(cl *Claim, p store.Placement) {
	if p.First {
		q.front = max(q.front, cl.Token)
		q.settleDepartures()
		q.decide(cl, admitted)
	} else if p.Queue != nil {
		q.decide(cl, NewReading(*p.Queue).verdict(cl))
	}
	if cl.state != Waiting {
		return
	}
	q.noteContention()
	q.waiters.insert(cl, q.live)
	if !q.judgeByView(cl) {
		q.unseen.insert(cl, q.live)
	}
	// A mirror's view must not skip ahead of the changes that are still to come.
	if p.Queue != nil && q.plan.Mode != Mirror && p.Queue.Horizon > q.view.horizon {
		q.reset(p.Queue)
	} else if p.Queue == nil && q.plan.Mode == Idle {
		q.noteLength(cl, p.Length)
	}
}

// Read reports a reading of the queue that the claim's own caller has made.
func (q *Queue) Read(cl *Claim, r *Reading) []Effect {
	q.decide(cl, r.verdict(cl))
	return q.finish()
}

// Fence reports that a write guarded by the claim may be in flight. The store accepts such a write
// for as long as it has the claim, even after the holder's work has ended, so nobody may enter sooner.
func (q *Queue) Fence(cl *Claim) { cl.options.HandOff = false }

// Lose reports that the claim can no longer be relied on. A holder's claim stays until it leaves,
// and keeps others out while its work stops.
func (q *Queue) Lose(cl *Claim) []Effect {
	q.lose(cl)
	return q.finish()
}

// Leave reports that the claim's caller has released it, or has stopped waiting for it.
func (q *Queue) Leave(cl *Claim) []Effect {
	q.leave(cl)
	return q.finish()
}

func (q *Queue) leave(cl *Claim) {
	if cl.state >= Leaving {
		return
	}
	q.setState(cl, Leaving)
	q.emit(Effect{Action: Remove, Claim: cl})
	if cl.departing = cl.Token != 0; cl.departing {
		q.departures = append(q.departures, cl)
	}
	if cl.handedOff() {
		q.dropFromView(cl)
	}
}

// Removed reports that the store no longer has a claim that was leaving.
func (q *Queue) Removed(cl *Claim) []Effect {
	q.dropFromView(cl)
	return q.Forget(cl)
}

// Forget ends the client's business with a claim. If the store still has it, it counts as another
// client's from now on, until an audit removes it or its lease ends.
func (q *Queue) Forget(cl *Claim) []Effect {
	if cl.state == Gone {
		return q.finish()
	}
	if !cl.departing {
		q.emit(Effect{Action: Settle, Claim: cl})
	}
	q.setState(cl, Gone)
	q.live--
	q.placed.dropWhile(func(cl *Claim) bool { return cl.state == Gone })
	q.settleDepartures()
	return q.finish()
}

// settleDepartures works the departures off in the order in which they began. Say that A hands the lock
// to B, and B's removal overtakes A's. If B's Release returned now, its caller could tell another process
// that the lock is free, and that process would still find A in the queue.
//
// A claim that the store is known to have lost holds up nobody, though its removal may still be
// unanswered, as after an outage. It settles by itself once it is forgotten.
func (q *Queue) settleDepartures() {
	for len(q.departures) > 0 && (q.departures[0].state == Gone || q.departures[0].Token < q.front) {
		cl := q.departures[0]
		q.departures[0], q.departures = nil, q.departures[1:]
		if cl.departing = false; cl.state == Gone {
			q.emit(Effect{Action: Settle, Claim: cl})
		}
	}
}

func (q *Queue) setState(cl *Claim, to State) {
	if cl.state == Placing && !cl.options.Follows {
		q.placing--
	}
	cl.state = to
}

// local returns this client's claim for one of the store's, or nil. It goes by the token, because a write
// that was delivered twice can leave a second claim with the same id.
func (q *Queue) local(c *store.Claim) *Claim {
	if i, found := q.placed.search(c.Token); found && q.placed[i].Ref() == c.Ref() {
		return q.placed[i]
	}
	return nil
}

// Claims returns the placed claims of this client in token order. Some may have gone.
func (q *Queue) Claims() []*Claim { return slices.Clone(q.placed) }

// LastDeparture returns the claim whose Settle will end the present departures, or nil if there are none.
func (q *Queue) LastDeparture() *Claim {
	if len(q.departures) == 0 {
		return nil
	}
	return q.departures[len(q.departures)-1]
}

// Unused reports whether the queue has nothing that is worth keeping.
func (q *Queue) Unused() bool { return q.live == 0 && !q.contended }
