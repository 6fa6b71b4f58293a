package sdk

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// maxReaps bounds the calls of Reap that are in flight.
	maxReaps = 32
	// reapTimeout bounds one of them, and reapRetry is the pause after one that failed.
	reapTimeout = 2 * time.Second
	reapRetry   = time.Second
)

// reaper has a [store.Reaper] end the expired leases that keep this client waiting. It asks about a
// lease once, however many of its claims are in the way, and then not until the lease could have
// expired. It is guarded by client.mu.
type reaper struct {
	suspects map[store.LeaseID]*suspect
	// pruneAt is the number of suspects at which those that are of no more use are dropped.
	pruneAt int
	slots   chan struct{}

	// patrolled are the queues in which this client may have waiters. While there are any, timer runs.
	patrolled map[*queue]struct{}
	timer     *time.Timer
}

// suspect is another client's lease, one of whose claims has been in the way.
type suspect struct {
	// notBefore is when it is worth asking about again.
	notBefore time.Time
	// reaped are its claims that are known to have left, though an old view may still have them.
	reaped map[store.ClaimID]struct{}
	// asking says that a goroutine is at work on it, which takes next as its next call.
	asking bool
	next   *reaping
}

// reaping is one call of Reap, shared by everyone whose claims were added before it was sent.
type reaping struct {
	claims []store.Claim
	// done is closed once ended is set.
	done  chan struct{}
	ended bool
}

func (r *reaper) hasReaped(c *store.Claim) bool {
	s := r.suspects[c.Lease]
	if s == nil {
		return false
	}
	_, reaped := s.reaped[c.ID]
	return reaped
}

func (r *reaper) suspect(id store.LeaseID, now time.Time) *suspect {
	if s := r.suspects[id]; s != nil {
		return s
	}
	if r.suspects == nil {
		r.suspects, r.slots = map[store.LeaseID]*suspect{}, make(chan struct{}, maxReaps)
	}
	if len(r.suspects) >= r.pruneAt {
		maps.DeleteFunc(r.suspects, func(_ store.LeaseID, s *suspect) bool { return !s.asking && now.After(s.notBefore) })
		r.pruneAt = 2*len(r.suspects) + maxReaps
	}
	s := &suspect{}
	r.suspects[id] = s
	return s
}

// reap returns the call that will ask about the blocker's lease, or nil if there is no point in one.
// It needs mu.
func (c *Client) reap(blocker *store.Claim, now time.Time) *reaping {
	s := c.reaper.suspect(blocker.Lease, now)
	if now.Before(s.notBefore) {
		return nil
	}
	if s.next == nil {
		s.next = &reaping{done: make(chan struct{})}
	}
	s.next.claims = append(s.next.claims, *blocker)
	if !s.asking {
		s.asking = true
		lease := blocker.Lease
		c.spawn(func() { c.serveReaps(lease, s) })
	}
	return s.next
}

// serveReaps makes the calls for one lease, one after the other. It takes mu itself.
func (c *Client) serveReaps(lease store.LeaseID, s *suspect) {
	c.reaper.slots <- struct{}{}
	defer func() { <-c.reaper.slots }()
	c.mu.Lock()
	defer c.mu.Unlock()
	for s.next != nil {
		call := s.next
		s.next = nil
		if !time.Now().Before(s.notBefore) && !c.hasStopped() {
			c.mu.Unlock()
			ctx, cancel := context.WithTimeout(c.life, reapTimeout)
			wait, err := c.store.(store.Reaper).Reap(ctx, lease, call.claims)
			cancel()
			c.mu.Lock()
			if s.note(call, wait, err); call.ended && c.reaper.timer != nil {
				c.reaper.timer.Reset(patrolAfterReap)
			}
			if !answered(err) && !c.hasStopped() {
				c.report.later(func() { c.report.storeFailed("reap", err) })
			}
		}
		close(call.done)
	}
	s.asking = false
}

func (s *suspect) note(call *reaping, wait time.Duration, err error) {
	switch {
	case err == nil:
		s.notBefore = time.Now().Add(wait)
	case errors.Is(err, store.ErrNoLease):
		call.ended = true
		if s.reaped == nil {
			s.reaped = map[store.ClaimID]struct{}{}
		}
		for i := range call.claims {
			s.reaped[call.claims[i].ID] = struct{}{}
		}
	default:
		s.notBefore = time.Now().Add(reapRetry)
	}
}
