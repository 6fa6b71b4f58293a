package memstore

import (
	"context"
	"slices"
	"strconv"

	"github.com/coco/coco/internal/list"
	"github.com/coco/coco/sdk/store"
)

type (
	// queue is a linked list, so that a claim can be removed from anywhere in constant time. The
	// store keeps no empty queue.
	queue = list.List[store.Claim]
	// place is a claim in its queue.
	place = list.Element[store.Claim]
)

// Queue implements [store.Store].
func (s *Store) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	return ask(ctx, s, func() (store.Queue, error) { return s.snapshotLocked(r), nil })
}

func (s *Store) snapshotLocked(r store.Resource) store.Queue {
	snapshot := store.Queue{Horizon: s.sequence}
	if q := s.queues[r]; q != nil {
		snapshot.Claims = slices.AppendSeq(make([]store.Claim, 0, q.Len()), q.All)
	}
	return snapshot
}

// appendLocked gives c its key and token, and adds it to its queue and its lease.
func (s *Store) appendLocked(c store.Claim) error {
	q := s.queues[c.Resource]
	if q == nil {
		// A latch's waiters share the entry of their latch.
		if c.Resource.Kind.CanHold() {
			if err := s.addEntryLocked(s.settings.maxEntries); err != nil {
				return err
			}
		}
		q = &queue{}
		s.queues[c.Resource] = q
	}
	c.Token = s.newNumberLocked()
	c.Key = strconv.FormatInt(c.Token, 10)
	s.leases[c.Lease].claims[c.ID] = q.PushBack(c)
	if s.isWatchedLocked(c.Resource) {
		s.publishLocked(c.Resource, store.Change{Joined: []store.Claim{c}})
	}
	return nil
}

// removeLocked takes claims out of their queues and off their leases.
//
// Watchers see them go in one change. If a lease with a holder and the next waiter ended, and the
// holder were reported first, the waiter would see itself at the front and be granted.
func (s *Store) removeLocked(places ...*place) {
	left := map[store.Resource][]string{}
	for _, p := range places {
		c, r := &p.Value, p.Value.Resource
		q := s.queues[r]
		if q.Remove(p); q.Len() == 0 {
			delete(s.queues, r)
			if r.Kind.CanHold() {
				s.entries--
			}
		}
		delete(s.leases[c.Lease].claims, c.ID)
		s.wakeLocked(topic{departure: c.Ref()})
		s.wakeLocked(topic{departures: r})
		if s.isWatchedLocked(r) {
			left[r] = append(left[r], c.Key)
		}
	}
	for r, keys := range left {
		s.publishLocked(r, store.Change{Left: keys})
	}
}
