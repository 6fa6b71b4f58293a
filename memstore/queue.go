package memstore

import (
	"context"
	"strconv"

	"github.com/coco/coco/sdk/store"
)

// queue is a linked list, so that a claim leaves from anywhere in constant time. The store keeps
// no empty queue.
type queue struct {
	first, last *node
	length      int
}

type node struct {
	claim      store.Claim
	prev, next *node
}

// Queue implements [store.Store].
func (s *Store) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return store.Queue{}, err
	}
	return s.snapshot(r), nil
}

func (s *Store) snapshot(r store.Resource) store.Queue {
	snapshot := store.Queue{Horizon: s.sequence}
	if q := s.queues[r]; q != nil {
		snapshot.Claims = make([]store.Claim, 0, q.length)
		for n := q.first; n != nil; n = n.next {
			snapshot.Claims = append(snapshot.Claims, n.claim)
		}
	}
	return snapshot
}

// locate is nil unless c is queued, with its token if it has one.
func (s *Store) locate(c *store.Claim) *node {
	if l := s.leases[c.Lease]; l != nil {
		if n := l.claims[c.ID]; n != nil && (c.Token == 0 || c.Token == n.claim.Token) {
			return n
		}
	}
	return nil
}

// join gives c its key and token, and appends it to its queue.
func (s *Store) join(c store.Claim) (*node, error) {
	q := s.queues[c.Resource]
	if q == nil {
		// A latch's waiters share the entry of their latch.
		if c.Resource.Kind.CanHold() {
			if err := s.addEntry(s.settings.maxEntries); err != nil {
				return nil, err
			}
		}
		q = &queue{}
		s.queues[c.Resource] = q
	}
	c.Token = s.next()
	c.Key = strconv.FormatInt(c.Token, 10)
	n := &node{claim: c, prev: q.last}
	if q.last == nil {
		q.first = n
	} else {
		q.last.next = n
	}
	q.last = n
	q.length++
	if s.watched(c.Resource) {
		s.publish(c.Resource, store.Change{Joined: []store.Claim{c}}, q.length)
	}
	return n, nil
}

// leave takes claims out of their queues and off their leases. Watchers see them go in one
// change, or a waiter whose lease has ended could see itself at the front.
func (s *Store) leave(nodes ...*node) {
	var left map[store.Resource][]string
	for _, n := range nodes {
		s.unlink(n)
		if r := n.claim.Resource; s.watched(r) {
			if left == nil {
				left = map[store.Resource][]string{}
			}
			left[r] = append(left[r], n.claim.Key)
		}
	}
	for r, keys := range left {
		length := 0
		if q := s.queues[r]; q != nil {
			length = q.length
		}
		s.publish(r, store.Change{Left: keys}, length)
	}
}

func (s *Store) unlink(n *node) {
	r := n.claim.Resource
	q := s.queues[r]
	if n.prev == nil {
		q.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		q.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	if q.length--; q.length == 0 {
		delete(s.queues, r)
		if r.Kind.CanHold() {
			s.entries--
		}
	}
	delete(s.leases[n.claim.Lease].claims, n.claim.ID)
	s.wake(topic{departure: n.claim.Ref()})
}
