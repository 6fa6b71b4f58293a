package sdk

import (
	"iter"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// patrolInterval is how often a client looks, in its own memory, at what its waiters are behind.
	patrolInterval = 250 * time.Millisecond
	// patrolAfterReap is how soon it looks again once a lease has ended, as more dead ones may be ahead.
	patrolAfterReap = 10 * time.Millisecond
	// briefly is an age below which a claim is neither suspected of being dead nor suspects others, so
	// that briefly held locks cost nothing more.
	briefly = 500 * time.Millisecond
	// lookAhead is how many of the clients that wait ahead of it a client checks. Those that are alive
	// check the ones ahead of them in turn, so a long queue does not cost its length squared.
	lookAhead = 4
	// reapPatience bounds how long a call that is about to be turned away waits for the checks.
	reapPatience = time.Second
)

// blockers picks the claims whose leases are worth checking from those ahead of one of this client's.
// Ahead yields them nearest first, and says which are admitted. It needs mu.
func (c *Client) blockers(ahead iter.Seq2[*store.Claim, bool], now time.Time) iter.Seq[*store.Claim] {
	return func(yield func(*store.Claim) bool) {
		waiters := make([]store.LeaseID, 0, lookAhead)
		for b, holds := range ahead {
			if b.Unreadable || c.leases[b.Lease] != nil || c.reaper.hasReaped(b) {
				continue
			}
			if !slices.Contains(waiters, b.Lease) {
				if len(waiters) == lookAhead {
					return
				}
				if !holds {
					waiters = append(waiters, b.Lease)
				}
			}
			// Since is by another clock. If that is wrong, the check is only put off for a moment.
			if now.Sub(b.Since).Abs() >= briefly && !yield(b) {
				return
			}
		}
	}
}

// patrol has the blockers of the queue's waiters checked until stopPatrolling. Both need mu.
func (c *Client) patrol(q *queue) {
	if _, can := c.store.(store.Reaper); !can {
		return
	}
	r := &c.reaper
	if r.patrolled == nil {
		r.patrolled = map[*queue]struct{}{}
	}
	r.patrolled[q] = struct{}{}
	if r.timer == nil {
		r.timer = time.AfterFunc(patrolInterval, c.checkPatrolled)
	}
}

func (c *Client) stopPatrolling(q *queue) { delete(c.reaper.patrolled, q) }

// checkPatrolled takes mu itself.
func (c *Client) checkPatrolled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.reaper
	if len(r.patrolled) == 0 || c.hasStopped() {
		r.timer, r.patrolled = nil, nil
		return
	}
	r.timer.Reset(patrolInterval)
	// A call that has not been sent since the last round has these claims already.
	backlogged := map[store.LeaseID]bool{}
	now := time.Now()
	for q := range r.patrolled {
		e, cl := q.firstWaiter()
		if cl == nil || now.Sub(cl.Since) < briefly {
			continue
		}
		for b := range c.blockers(e.ahead, now) {
			skip, seen := backlogged[b.Lease]
			if !seen {
				skip = r.suspect(b.Lease, now).next != nil
				backlogged[b.Lease] = skip
			}
			if !skip {
				c.reap(b, now)
			}
		}
	}
}

// readReaped is readQueue for a call that gives up if mine does not fit. Should an expired lease be in
// the way, it has that ended and reads again. Mine has no Token if it has not been placed.
func (k *call) readReaped(q *queue, mine *store.Claim) (*reading, error) {
	read, err := k.readQueue(q)
	if _, can := k.client.store.(store.Reaper); !can {
		return read, err
	}
	// Half of the call's time is left for reading again.
	until := time.Now().Add(min(reapPatience, k.timeLeft()/2))
	for err == nil && k.reapAhead(read.before(mine), mine, until) {
		read, err = k.readQueue(q)
	}
	return read, err
}

// reapAhead reports whether a lease that kept mine out has ended. It gives up client.mu meanwhile.
func (k *call) reapAhead(front *reading, mine *store.Claim, until time.Time) (ended bool) {
	c, now := k.client, time.Now()
	if front.hasRoom(mine) || now.After(until) {
		return false
	}
	var calls []*reaping
	for b := range c.blockers(front.backward, now) {
		if call := c.reap(b, now); call != nil {
			calls = append(calls, call)
		}
	}
	if len(calls) == 0 {
		return false
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	timeUp := time.After(time.Until(until))
	for _, call := range calls {
		select {
		case <-call.done:
			ended = ended || call.ended
		case <-timeUp:
			return ended
		case <-k.ctx.Done():
			return false
		}
	}
	return ended
}
