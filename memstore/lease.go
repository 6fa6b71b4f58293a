package memstore

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

// longestPeek keeps the cost of Enqueue independent of the length of the queue.
const longestPeek = 32

type lease struct {
	store *Store
	id    store.LeaseID
	owner store.Owner
	ttl   time.Duration

	// Guarded by store.mu.
	expiry    *expiry
	ended     bool
	claims    map[store.ClaimID]*place
	evictions []store.Eviction
}

var _ store.MultiWriter = (*lease)(nil)

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	return ask(ctx, s, func() (store.Lease, error) {
		l := &lease{store: s, id: store.LeaseID(s.newNumberLocked()), owner: owner, ttl: ttl, claims: map[store.ClaimID]*place{}}
		l.expiry = s.leaseExpiries.add(ttl, l.endLocked)
		s.leases[l.id] = l
		s.setAlarmLocked()
		return l, nil
	})
}

// Owners implements [store.Store].
func (s *Store) Owners(ctx context.Context, leases []store.LeaseID) (map[store.LeaseID]store.Owner, error) {
	return ask(ctx, s, func() (map[store.LeaseID]store.Owner, error) {
		owners := map[store.LeaseID]store.Owner{}
		for _, id := range leases {
			if l := s.leases[id]; l != nil {
				owners[id] = l.owner
			}
		}
		return owners, nil
	})
}

func (l *lease) endLocked() {
	l.store.removeLocked(slices.Collect(maps.Values(l.claims))...)
	l.ended = true
	delete(l.store.leases, l.id)
}

// do is [Store.do] for a call that needs the lease to be live.
func (l *lease) do(ctx context.Context, call func() error) error {
	return l.store.do(ctx, func() error {
		if l.ended {
			return store.ErrNoLease
		}
		return call()
	})
}

// findLocked returns the place of this lease's claim with c's ID, and with c's token if c has one.
// It returns nil if there is no such claim, or if l is nil.
func (l *lease) findLocked(c *store.Claim) *place {
	if l != nil {
		if p := l.claims[c.ID]; p != nil && (c.Token == 0 || c.Token == p.Value.Token) {
			return p
		}
	}
	return nil
}

func (l *lease) ID() store.LeaseID { return l.id }

func (l *lease) Renew(ctx context.Context) error {
	return l.do(ctx, func() error {
		l.store.leaseExpiries.extend(l.expiry, l.ttl)
		return nil
	})
}

func (l *lease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (placed store.Placement, err error) {
	err = l.do(ctx, func() (err error) {
		placed, err = l.enqueueLocked(c, opts)
		return err
	})
	return placed, err
}

func (l *lease) enqueueLocked(c store.Claim, opts store.EnqueueOptions) (placed store.Placement, _ error) {
	s := l.store
	c.Lease = l.id
	if l.claims[c.ID] == nil && (!opts.IfEmpty || s.queues[c.Resource] == nil) {
		if err := s.appendLocked(c); err != nil {
			return placed, err
		}
	}
	if p := l.claims[c.ID]; p != nil {
		placed = store.Placement{Key: p.Value.Key, Token: p.Value.Token, First: p.Prev() == nil, Length: s.queues[c.Resource].Len()}
	}
	if q := s.queues[c.Resource]; opts.Peek && !placed.First && q != nil && q.Len() <= longestPeek {
		placed.Queue = new(s.snapshotLocked(c.Resource))
	}
	return placed, nil
}

func (l *lease) MaxEnqueue() int { return math.MaxInt }

func (l *lease) EnqueueFree(ctx context.Context, claims []store.Claim) (placements []store.Placement, err error) {
	err = l.do(ctx, func() error {
		for _, c := range claims {
			placed, err := l.enqueueLocked(c, store.EnqueueOptions{IfEmpty: true})
			if placed.Token == 0 {
				return err
			}
			placements = append(placements, placed)
		}
		return nil
	})
	return placements, err
}

func (l *lease) Remove(ctx context.Context, c store.Claim) error {
	return l.do(ctx, func() error { return l.removeLocked(&c) })
}

func (l *lease) removeLocked(c *store.Claim) error {
	p := l.findLocked(c)
	if p == nil {
		return store.ErrNoClaim
	}
	l.store.removeLocked(p)
	return nil
}

func (l *lease) RemoveAll(ctx context.Context, claims []store.Claim) []error {
	errs := make([]error, len(claims))
	if err := l.do(ctx, func() error {
		for i := range claims {
			errs[i] = l.removeLocked(&claims[i])
		}
		return nil
	}); err != nil {
		return slices.Repeat([]error{err}, len(claims))
	}
	return errs
}

func (l *lease) Claims(ctx context.Context) (claims []store.Claim, err error) {
	err = l.do(ctx, func() error {
		claims = make([]store.Claim, 0, len(l.claims))
		for _, p := range l.claims {
			claims = append(claims, p.Value)
		}
		return nil
	})
	return claims, err
}

func (l *lease) Close(ctx context.Context, how store.Ending) error {
	if how == store.Abandoned {
		return nil
	}
	return l.store.do(ctx, func() error {
		if !l.ended {
			l.store.leaseExpiries.expire(l.expiry)
		}
		return nil
	})
}
