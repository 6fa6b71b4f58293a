package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/internal/stamped"
	"github.com/coco/coco/sdk/store"
)

// ReadSchedule implements [store.ScheduleKeeper].
func (s *Store) ReadSchedule(ctx context.Context, name string) (store.ScheduleRecord, error) {
	key := s.root + scheduleDir + name
	answer, err := s.read(ctx, s.scheduleValue(name))
	if err != nil || answer.at(0).value == nil {
		return store.ScheduleRecord{Name: name, Key: key}, err
	}
	record, _, err := stamped.Decode(name, key, answer.at(0).text())
	return record, err
}

func (s *Store) scheduleValue(name string) command {
	return command{anyType, "GET", s.root + scheduleDir + name}
}

// WriteSchedule implements [store.ScheduleKeeper].
func (s *Store) WriteSchedule(ctx context.Context, c store.Claim, version int64, data []byte, keep time.Duration) error {
	answer, err := s.run(ctx, scheduleScript, "write", c.Resource.Name,
		decimal(c.Lease), decimal(c.ID), decimal(c.Token), stamped.Version(version), millis(keep), string(data))
	if answer.text() == "?" {
		return &store.StrayError{Stray: s.stray(scheduleDir+c.Resource.Name, "schedule")}
	}
	return err
}

// ForgetSchedule implements [store.ScheduleKeeper].
func (s *Store) ForgetSchedule(ctx context.Context, name string) error {
	_, err := s.run(ctx, scheduleScript, "forget", name)
	return err
}

// knownSchedule is what an inspection remembers of a schedule that it has reported.
type knownSchedule struct {
	version int64
	expires time.Time
}

// readSchedules adds the records of all schedules to the first picture.
func (in *inspection) readSchedules(ctx context.Context, u *store.Update) error {
	s := in.store
	index, err := s.read(ctx, command{"ZRANGE", s.root + schedulesKey, "0", "-1"})
	if err != nil {
		return err
	}
	names := index.at(0).texts()
	values, err := readEach(ctx, s, names, s.scheduleValue)
	for i, value := range values {
		if value.value != nil {
			in.putSchedule(u, names[i], value.text())
		}
	}
	return err
}

// scheduleUpdate reads a message on a schedule's channel.
func (in *inspection) scheduleUpdate(name, message string) (u store.Update) {
	u.Strays.Gone = []string{in.store.root + scheduleDir + name}
	if message == "" {
		delete(in.schedules, name)
		u.Schedules.Gone = []string{name}
	} else {
		in.putSchedule(&u, name, message)
	}
	return u
}

func (in *inspection) putSchedule(u *store.Update, name, value string) {
	schedule, expires, err := stamped.DecodeSchedule(name, in.store.root+scheduleDir+name, value)
	if unreadable, is := errors.AsType[*store.StrayError](err); is {
		delete(in.schedules, name)
		u.Schedules.Gone, u.Strays.Put = append(u.Schedules.Gone, name), append(u.Strays.Put, unreadable.Stray)
	} else if in.caughtUp || schedule.Version > in.schedules[name].version {
		// Until the inspection has caught up, a message may be older than what was read.
		in.schedules[name] = knownSchedule{schedule.Version, expires}
		u.Schedules.Put = append(u.Schedules.Put, schedule)
	}
}

// dropExpiredSchedules adds to u the schedules that have expired, for which no message comes.
func (in *inspection) dropExpiredSchedules(u *store.Update, now time.Time) {
	for name, known := range in.schedules {
		if known.expires.Before(now) {
			delete(in.schedules, name)
			u.Schedules.Gone = append(u.Schedules.Gone, name)
		}
	}
}
