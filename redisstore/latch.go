package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

func (s *Store) onLatch(ctx context.Context, action string, l store.Latch, args ...string) (store.Latch, error) {
	answer, err := s.runAt(ctx, latchScript, latchDir+l.Name, append([]string{action, l.Name, decimal(l.ID)}, args...))
	now, readable := decodeLatch(l.Name, answer.text())
	switch {
	case err != nil:
		return store.Latch{}, err
	case answer.text() == "":
		return store.Latch{}, store.ErrNoLatch
	case !readable:
		return store.Latch{}, &store.StrayError{Stray: s.stray(latchDir+l.Name, "latch")}
	}
	return now, nil
}

// CreateLatch implements [store.Latches].
func (s *Store) CreateLatch(ctx context.Context, name string, count int, ttl time.Duration) (store.Latch, error) {
	return s.onLatch(ctx, "create", store.Latch{Name: name, ID: store.LatchID(newID())}, decimal(count), millis(ttl))
}

// ReadLatch implements [store.Latches].
func (s *Store) ReadLatch(ctx context.Context, name string) (store.Latch, error) {
	return s.onLatch(ctx, "read", store.Latch{Name: name})
}

// CountDown implements [store.Latches].
func (s *Store) CountDown(ctx context.Context, l store.Latch, part string) (store.Latch, error) {
	return s.onLatch(ctx, "count down", l, part)
}

// FailLatch implements [store.Latches].
func (s *Store) FailLatch(ctx context.Context, l store.Latch, cause string) (store.Latch, error) {
	return s.onLatch(ctx, "fail", l, cause)
}

// DeleteLatch implements [store.Latches].
func (s *Store) DeleteLatch(ctx context.Context, l store.Latch) error {
	if _, err := s.onLatch(ctx, "delete", l); !errors.Is(err, store.ErrNoLatch) {
		return err
	}
	return nil
}
