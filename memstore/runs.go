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
	key := runKey{name, run}
	return ask(ctx, s, func() (bool, error) {
		if record := s.runs[key]; record != nil {
			s.recordExpiries.expireIfDue(record)
		}
		return s.runs[key] != nil, nil
	})
}

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	s, key := l.store, runKey{c.Resource.Name, run}
	return l.do(ctx, func() error {
		if l.findLocked(&c) == nil {
			return store.ErrNoClaim
		}
		if record := s.runs[key]; record != nil {
			s.recordExpiries.extend(record, keep)
			return nil
		}
		// The work is done by now, and refusing the record would have it done again. So a full store
		// allows one entry more, which it gets back when c is removed.
		if err := s.addEntryLocked(min(s.settings.maxEntries, math.MaxInt-1) + 1); err != nil {
			return err
		}
		s.runs[key] = s.recordExpiries.add(keep, func() {
			delete(s.runs, key)
			s.entries--
		})
		return nil
	})
}
