package sdk

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/internal/reaper"
	"github.com/coco/coco/sdk/store"
)

const (
	// patrolInterval is how often a client looks, in its own memory, at what its waiters are behind.
	patrolInterval = 250 * time.Millisecond
	// patrolAfterReap is how often it looks for one such interval once a lease has ended. More dead ones may be
	// ahead, and in a crowd they only come into sight with the next read.
	patrolAfterReap = 10 * time.Millisecond
	// freshWaiter is the age up to which another client's waiter is taken to be alive. A process that has died
	// since it queued may block others for longer than this anyway, until its lease runs out.
	freshWaiter = 2 * time.Second
	// reapPatience bounds how long a call that is about to be turned away waits for the reaper.
	reapPatience = time.Second
)

// patrol shows the reaper what this client's waiters are behind. It is guarded by client.mu.
type patrol struct {
	// reaper is nil unless the store is a store.Reaper. It never changes.
	reaper *reaper.Reaper
	// queues are those in which this client may have waiters. The timer runs while there are any.
	queues  map[*queue]struct{}
	timer   *time.Timer
	running bool
	// reapedAt is when the reaper last ended a lease.
	reapedAt time.Time
}

func newPatrol(c *Client) patrol {
	s, reaps := store.As[store.Reaper](c.store.Store)
	if !reaps {
		return patrol{}
	}
	timer := time.AfterFunc(Forever, c.patrolQueues)
	timer.Stop()
	return patrol{queues: map[*queue]struct{}{}, timer: timer, reaper: reaper.New(c.renewing, s, c.tasks.spawn, func(err error) {
		if errors.Is(err, store.ErrNoLease) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.patrol.reapedAt = time.Now()
			timer.Reset(patrolAfterReap)
		} else if err != nil {
			c.reportFailure("reap", err)
		}
	})}
}

// includeLocked adds a queue to the patrol, or takes it out.
func (p *patrol) includeLocked(q *queue, included bool) {
	if !included || p.reaper == nil {
		delete(p.queues, q)
		return
	}
	if p.queues[q] = struct{}{}; !p.running {
		p.running = true
		p.timer.Reset(patrolInterval)
	}
}

func (c *Client) patrolQueues() {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.patrol
	if p.running = len(p.queues) > 0 && c.renewing.Err() == nil; !p.running {
		return
	}
	if time.Since(p.reapedAt) < patrolInterval {
		p.timer.Reset(patrolAfterReap)
	} else {
		p.timer.Reset(patrolInterval)
	}
	for q := range p.queues {
		first, ahead := q.core.Blockers()
		if first == nil || time.Since(first.Since) < reaper.Briefly {
			continue
		}
		// The claims ahead have queued before this one, whatever their owners' clocks say.
		if time.Since(first.Since) < freshWaiter {
			ahead = upToFreshWaiter(ahead)
		}
		c.checkBlockersLocked(ahead)
	}
}

// upToFreshWaiter ends at a waiter that has only just queued, and that patrols what is ahead of it by itself. So a
// long queue that moves costs no calls.
func upToFreshWaiter(ahead reaper.Ahead) reaper.Ahead {
	return func(yield func(*store.Claim, bool) bool) {
		for claim, holds := range ahead {
			if !holds && time.Since(claim.Since).Abs() < freshWaiter || !yield(claim, holds) {
				return
			}
		}
	}
}

// checkBlockersLocked shows the reaper the claims ahead of a waiter, other than this client's own.
func (c *Client) checkBlockersLocked(ahead reaper.Ahead) []*reaper.Call {
	return c.patrol.reaper.Check(func(yield func(*store.Claim, bool) bool) {
		for claim, holds := range ahead {
			if c.leases[claim.Lease] == nil && !yield(claim, holds) {
				return
			}
		}
	})
}

// readReaped is readQueue for a call that gives up if mine does not fit. Should an expired lease be in
// the way, it has that ended and reads again. Mine has no Token if it has not been placed.
func (k *call) readReaped(q *queue, mine *store.Claim) (*core.Reading, error) {
	read, err := k.readQueue(q)
	// Half of the call's time is left for reading again.
	ctx, cancel := context.WithTimeout(k.ctx, min(reapPatience, k.timeLeft()/2))
	defer cancel()
	for err == nil && k.client.reapAhead(ctx, read.Before(mine), mine) {
		read, err = k.readQueue(q)
	}
	return read, err
}

// reapAhead reports whether a lease that kept mine out has ended.
func (c *Client) reapAhead(ctx context.Context, front *core.Reading, mine *store.Claim) (ended bool) {
	if c.patrol.reaper == nil || front.HasRoom(mine) || ctx.Err() != nil {
		return false
	}
	c.mu.Lock()
	calls := c.checkBlockersLocked(front.Backward)
	c.mu.Unlock()
	for _, call := range calls {
		ended = awaitClosed(ctx, call.Done, time.Time{}) && call.Ended || ended
	}
	return ended
}
