// Package reaper has a [store.Reaper] end the expired leases that keep a client waiting. It asks about
// a lease once, however many of its claims are in the way, and then not until the lease could have expired.
package reaper

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// Briefly is an age below which a claim is not suspected of being dead, so that briefly held locks
	// cost nothing more.
	Briefly = 500 * time.Millisecond
	// lookAhead is how many of the clients that wait ahead of it a client checks. Those that are alive
	// check the ones ahead of them in turn, so a long queue does not cost its length squared.
	lookAhead = 4
	// maxCalls bounds the calls of Reap that are in flight.
	maxCalls = 32
	// callTimeout bounds one of them, and failurePause is the pause after one that failed.
	callTimeout  = 2 * time.Second
	failurePause = time.Second
)

// Ahead yields the other clients' claims ahead of a waiter, nearest first, each with whether it is admitted.
type Ahead = iter.Seq2[*store.Claim, bool]

// Reaper is safe for concurrent use.
type Reaper struct {
	ctx    context.Context
	store  store.Reaper
	spawn  func(func())
	report func(error)
	slots  chan struct{}

	mu       sync.Mutex
	suspects map[store.LeaseID]*suspect
	// pruneAt is the number of suspects at which those that are of no more use are dropped.
	pruneAt int
}

// suspect is another client's lease, one of whose claims has been in the way.
type suspect struct {
	// notBefore is when it is worth asking about again.
	notBefore time.Time
	// reaped are its claims that are known to have left, though an old view may still have them.
	reaped map[store.ClaimID]bool
	// asking says that a goroutine is at work on it, which takes next as its next call.
	asking bool
	next   *Call
}

// Call is one call of Reap, shared by everyone whose claims were added before it was sent.
type Call struct {
	// claims are listed once each, however many callers they are in the way of.
	claims []store.Claim
	listed map[store.ClaimID]bool
	// Done is closed once Ended, which says that the lease has ended, is set.
	Done  chan struct{}
	Ended bool
}

// New returns a reaper that works until ctx ends, on goroutines from spawn. Report gets the error of each call.
func New(ctx context.Context, s store.Reaper, spawn func(func()), report func(error)) *Reaper {
	return &Reaper{
		ctx: ctx, store: s, spawn: spawn, report: report,
		slots: make(chan struct{}, maxCalls), suspects: map[store.LeaseID]*suspect{},
	}
}

// Check starts the calls that are worth making for one waiter, and returns them.
func (r *Reaper) Check(ahead Ahead) (calls []*Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	waiters := make([]store.LeaseID, 0, lookAhead)
	for b, holds := range ahead {
		if s := r.suspects[b.Lease]; b.Unreadable || s != nil && s.reaped[b.ID] {
			continue
		}
		if !slices.Contains(waiters, b.Lease) {
			if len(waiters) == lookAhead {
				break
			}
			if !holds {
				waiters = append(waiters, b.Lease)
			}
		}
		// Since is by another clock. If that is wrong, the check is only put off for a moment.
		if now.Sub(b.Since).Abs() < Briefly {
			continue
		}
		if s := r.addSuspectLocked(b.Lease, now); !now.Before(s.notBefore) {
			calls = append(calls, r.askLocked(b, s))
		}
	}
	return calls
}

func (r *Reaper) addSuspectLocked(id store.LeaseID, now time.Time) *suspect {
	if r.suspects[id] == nil {
		if len(r.suspects) >= r.pruneAt {
			maps.DeleteFunc(r.suspects, func(_ store.LeaseID, s *suspect) bool { return !s.asking && now.After(s.notBefore) })
			r.pruneAt = 2*len(r.suspects) + maxCalls
		}
		r.suspects[id] = &suspect{reaped: map[store.ClaimID]bool{}}
	}
	return r.suspects[id]
}

func (r *Reaper) askLocked(blocker *store.Claim, s *suspect) *Call {
	if s.next == nil {
		s.next = &Call{listed: map[store.ClaimID]bool{}, Done: make(chan struct{})}
	}
	if call := s.next; !call.listed[blocker.ID] {
		call.claims, call.listed[blocker.ID] = append(call.claims, *blocker), true
	}
	if !s.asking {
		s.asking = true
		r.spawn(func() { r.serve(s) })
	}
	return s.next
}

// serve makes the calls for one lease, one after the other.
func (r *Reaper) serve(s *suspect) {
	r.slots <- struct{}{}
	defer func() { <-r.slots }()
	for {
		r.mu.Lock()
		call, due := s.next, !time.Now().Before(s.notBefore)
		s.next, s.asking = nil, call != nil
		r.mu.Unlock()
		if call == nil {
			return
		}
		if due && r.ctx.Err() == nil {
			r.report(r.send(call, s))
		}
		close(call.Done)
	}
}

func (r *Reaper) send(call *Call, s *suspect) error {
	ctx, cancel := context.WithTimeout(r.ctx, callTimeout)
	defer cancel()
	wait, err := r.store.Reap(ctx, call.claims[0].Lease, call.claims)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		s.notBefore = time.Now().Add(wait)
	case errors.Is(err, store.ErrNoLease):
		call.Ended = true
		for i := range call.claims {
			s.reaped[call.claims[i].ID] = true
		}
	default:
		s.notBefore = time.Now().Add(failurePause)
	}
	return err
}
