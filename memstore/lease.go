package memstore

import (
	"context"
	"maps"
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
	claims    map[store.ClaimID]*node
	evictions []store.Eviction
}

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	l := &lease{store: s, id: store.LeaseID(s.next()), owner: owner, ttl: ttl, claims: map[store.ClaimID]*node{}}
	l.expiry = s.leaseExpiries.add(ttl, l.forget)
	s.leases[l.id] = l
	s.setAlarm()
	return l, nil
}

// Owners implements [store.Store].
func (s *Store) Owners(ctx context.Context, leases []store.LeaseID) (map[store.LeaseID]store.Owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	owners := map[store.LeaseID]store.Owner{}
	for _, id := range leases {
		if l := s.leases[id]; l != nil {
			owners[id] = l.owner
		}
	}
	return owners, nil
}

func (l *lease) forget() {
	l.store.leave(slices.Collect(maps.Values(l.claims))...)
	l.ended = true
	delete(l.store.leases, l.id)
}

// begin is [Store.begin] for a call that needs the lease to be live.
func (l *lease) begin(ctx context.Context) error {
	if err := l.store.begin(ctx); err != nil {
		return err
	}
	if l.ended {
		return store.ErrNoLease
	}
	return nil
}

// find returns c's place, or ErrNoClaim.
func (l *lease) find(ctx context.Context, c *store.Claim) (*node, error) {
	if err := l.begin(ctx); err != nil {
		return nil, err
	}
	c.Lease = l.id
	n := l.store.locate(c)
	if n == nil {
		return nil, store.ErrNoClaim
	}
	return n, nil
}

func (l *lease) ID() store.LeaseID { return l.id }

func (l *lease) Renew(ctx context.Context) error {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	l.store.leaseExpiries.extend(l.expiry, l.ttl)
	return nil
}

func (l *lease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Placement, error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return store.Placement{}, err
	}
	n := l.claims[c.ID]
	if n == nil && (!opts.IfEmpty || s.queues[c.Resource] == nil) {
		c.Lease = l.id
		var err error
		if n, err = s.join(c); err != nil {
			return store.Placement{}, err
		}
		l.claims[c.ID] = n
	}
	var placed store.Placement
	if n != nil {
		placed = store.Placement{Key: n.claim.Key, Token: n.claim.Token, First: n.prev == nil}
	}
	if q := s.queues[c.Resource]; opts.Peek && !placed.First && q != nil && q.length <= longestPeek {
		placed.Queue = new(s.snapshot(c.Resource))
	}
	return placed, nil
}

func (l *lease) Remove(ctx context.Context, c store.Claim) error {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	n, err := l.find(ctx, &c)
	if err == nil {
		l.store.leave(n)
	}
	return err
}

func (l *lease) Claims(ctx context.Context) ([]store.Claim, error) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return nil, err
	}
	claims := make([]store.Claim, 0, len(l.claims))
	for _, n := range l.claims {
		claims = append(claims, n.claim)
	}
	return claims, nil
}

func (l *lease) Close(ctx context.Context, how store.Ending) error {
	if how == store.Abandoned {
		return nil
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if err := l.store.begin(ctx); err != nil {
		return err
	}
	if !l.ended {
		l.store.leaseExpiries.expire(l.expiry)
	}
	return nil
}
