package memstore

import (
	"context"
	"math"
	"time"

	"github.com/coco/coco/sdk/store"
)

type runKey struct{ name, run string }

// RunDone implements [store.Store].
func (s *Store) RunDone(ctx context.Context, name, run string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.begin(ctx); err != nil {
		return false, err
	}
	record := s.runs[runKey{name, run}]
	return record != nil && !s.recordExpiries.expireIfDue(record), nil
}

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := l.find(ctx, &c); err != nil {
		return err
	}
	key := runKey{c.Resource.Name, run}
	if record := s.runs[key]; record != nil {
		s.recordExpiries.extend(record, keep)
		return nil
	}
	// The work is done by now, so the record may borrow the entry of the claim, which goes next.
	if err := s.addEntry(min(s.settings.maxEntries, math.MaxInt-1) + 1); err != nil {
		return err
	}
	s.runs[key] = s.recordExpiries.add(keep, func() {
		delete(s.runs, key)
		s.entries--
	})
	return nil
}
