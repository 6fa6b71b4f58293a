package memstore

import (
	"context"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

type schedule struct {
	version int64
	data    []byte
	expiry  *expiry
}

// scheduleLocked returns nil if there is no live record of this name.
func (s *Store) scheduleLocked(name string) *schedule {
	if record := s.schedules[name]; record != nil {
		s.recordExpiries.expireIfDue(record.expiry)
	}
	return s.schedules[name]
}

// ReadSchedule implements [store.ScheduleKeeper].
func (s *Store) ReadSchedule(ctx context.Context, name string) (store.ScheduleRecord, error) {
	return ask(ctx, s, func() (store.ScheduleRecord, error) {
		read := store.ScheduleRecord{Name: name, Key: name}
		if record := s.scheduleLocked(name); record != nil {
			read.Version, read.Data = record.version, slices.Clone(record.data)
		}
		return read, nil
	})
}

// WriteSchedule implements [store.ScheduleKeeper].
func (s *Store) WriteSchedule(ctx context.Context, c store.Claim, version int64, data []byte, keep time.Duration) error {
	name := c.Resource.Name
	return s.do(ctx, func() error {
		if s.leases[c.Lease].findLocked(&c) == nil {
			return store.ErrNoClaim
		}
		record := s.scheduleLocked(name)
		if record == nil {
			if err := s.addEntryLocked(s.settings.maxEntries); err != nil {
				return err
			}
			record = &schedule{expiry: s.recordExpiries.add(keep, func() {
				delete(s.schedules, name)
				s.entries--
			})}
			s.schedules[name] = record
		}
		if version > record.version {
			record.version, record.data = version, slices.Clone(data)
			s.recordExpiries.extend(record.expiry, keep)
		}
		return nil
	})
}

// ForgetSchedule implements [store.ScheduleKeeper].
func (s *Store) ForgetSchedule(ctx context.Context, name string) error {
	return s.do(ctx, func() error {
		if record := s.schedules[name]; record != nil {
			s.recordExpiries.expire(record.expiry)
		}
		return nil
	})
}
