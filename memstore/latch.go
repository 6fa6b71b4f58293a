package memstore

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

type latch struct {
	state   store.Latch
	expiry  *expiry
	counted map[string]bool
}

func (l *latch) settled() bool { return l.state.Remaining == 0 || l.state.Failed }

func (s *Store) latchNamed(name string) *latch {
	l := s.latches[name]
	if l == nil || s.recordExpiries.expireIfDue(l.expiry) {
		return nil
	}
	return l
}

// CreateLatch implements [store.Latches].
func (s *Store) CreateLatch(ctx context.Context, name string, count int, ttl time.Duration) (store.Latch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return store.Latch{}, err
	}
	if l := s.latchNamed(name); l != nil {
		return l.state, nil
	}
	if err := s.addEntry(s.settings.maxEntries); err != nil {
		return store.Latch{}, err
	}
	id := store.LatchID(s.next())
	l := &latch{counted: map[string]bool{}}
	l.expiry = s.recordExpiries.add(ttl, func() {
		delete(s.latches, name)
		s.entries--
		s.wake(topic{latch: id})
	})
	l.state = store.Latch{Name: name, ID: id, Count: count, Remaining: count, Expires: l.expiry.at.Round(0)}
	s.latches[name] = l
	return l.state, nil
}

// ReadLatch implements [store.Latches].
func (s *Store) ReadLatch(ctx context.Context, name string) (store.Latch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return store.Latch{}, err
	}
	l := s.latchNamed(name)
	if l == nil {
		return store.Latch{}, store.ErrNoLatch
	}
	return l.state, nil
}

// CountDown implements [store.Latches].
func (s *Store) CountDown(ctx context.Context, which store.Latch, part string) (store.Latch, error) {
	return s.changeLatch(ctx, which, func(l *latch) {
		if !l.counted[part] {
			l.counted[part] = true
			l.state.Remaining--
		}
	})
}

// FailLatch implements [store.Latches].
func (s *Store) FailLatch(ctx context.Context, which store.Latch, cause string) (store.Latch, error) {
	return s.changeLatch(ctx, which, func(l *latch) { l.state.Failed, l.state.Cause = true, cause })
}

// changeLatch applies change unless the latch is at zero or has failed.
func (s *Store) changeLatch(ctx context.Context, which store.Latch, change func(*latch)) (store.Latch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return store.Latch{}, err
	}
	l := s.sameLatch(which)
	if l == nil {
		return store.Latch{}, store.ErrNoLatch
	}
	if !l.settled() {
		change(l)
		s.wake(topic{latch: which.ID})
	}
	return l.state, nil
}

// DeleteLatch implements [store.Latches].
func (s *Store) DeleteLatch(ctx context.Context, which store.Latch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return err
	}
	if l := s.sameLatch(which); l != nil {
		s.recordExpiries.expire(l.expiry)
	}
	return nil
}

// sameLatch is nil if which has gone, even if a later latch has its name.
func (s *Store) sameLatch(which store.Latch) *latch {
	if l := s.latchNamed(which.Name); l != nil && l.state.ID == which.ID {
		return l
	}
	return nil
}
