package memstore

import (
	"context"
	"math"
	"time"

	"github.com/coco/coco/sdk/store"
)

type runKey struct{ name, run string }

// runRecord is a success, and token that of the claim which recorded it last.
type runRecord struct {
	expiry *expiry
	token  int64
}

var _ store.RunFinisher = (*lease)(nil)

// RunDone implements [store.Store].
func (s *Store) RunDone(ctx context.Context, name, run string) (bool, error) {
	key := runKey{name, run}
	return ask(ctx, s, func() (bool, error) {
		if record := s.runs[key]; record != nil {
			s.recordExpiries.expireIfDue(record.expiry)
		}
		return s.runs[key] != nil, nil
	})
}

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	return l.do(ctx, func() error { return l.recordRunLocked(&c, run, keep) })
}

func (l *lease) FinishRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	return l.do(ctx, func() error {
		if record := l.store.runs[runKey{c.Resource.Name, run}]; record != nil && record.token == c.Token && l.findLocked(&c) == nil {
			return nil
		}
		if err := l.recordRunLocked(&c, run, keep); err != nil {
			return err
		}
		return l.removeLocked(&c)
	})
}

func (l *lease) recordRunLocked(c *store.Claim, run string, keep time.Duration) error {
	s, key, p := l.store, runKey{c.Resource.Name, run}, l.findLocked(c)
	if p == nil {
		return store.ErrNoClaim
	}
	if record := s.runs[key]; record != nil {
		record.token = p.Value.Token
		s.recordExpiries.extend(record.expiry, keep)
		return nil
	}
	// The work is done by now, and refusing the record would have it done again. So a full store
	// allows one entry more, which it gets back when c is removed.
	if err := s.addEntryLocked(min(s.settings.maxEntries, math.MaxInt-1) + 1); err != nil {
		return err
	}
	s.runs[key] = &runRecord{token: p.Value.Token, expiry: s.recordExpiries.add(keep, func() {
		delete(s.runs, key)
		s.entries--
	})}
	return nil
}
