//go:build !released

package main

import (
	"context"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// fastClock is how far ahead a pod's clock is to be. A process cannot have a wall clock of its own, so the timetable
// and the times in the schedule's record are moved back instead. To the schedule, that is the same.
type fastClock time.Duration

// clock puts the pods' clocks more than a tick apart.
func (p *pod) clock() fastClock {
	return fastClock(time.Duration(p.index) * history.TickInterval * 5 / 4)
}

// Next implements [sdk.Timetable].
func (c fastClock) Next(after time.Time) time.Time {
	return sdk.Every(history.TickInterval).Next(after.Add(time.Duration(c))).Add(-time.Duration(c))
}

func (c fastClock) tickAt(t time.Time) int64 { return history.TickAt(t.Add(time.Duration(c))) }

// shifted returns the data of s with d added to each time.
func shifted(s store.Schedule, d time.Duration) ([]byte, error) {
	times := []*time.Time{&s.After, &s.Next, &s.Current.Due, &s.Current.Started, &s.LastSuccess.Due, &s.LastSuccess.Started}
	for i := range s.Runs {
		times = append(times, &s.Runs[i].Due, &s.Runs[i].Started)
	}
	for _, t := range times {
		if !t.IsZero() {
			*t = t.Add(d)
		}
	}
	return s.Encode()
}

// scheduleStore gives the pod its clock, and reports what it writes. Only the goroutine of Schedule.Run calls its keeper.
type scheduleStore struct {
	store.Store
	store.ScheduleKeeper
	pod *pod
	// arrival is the tick at which the pod began to read the record, and firstVersion what it found.
	arrival      int64
	firstVersion *int64
	// running is the attempt that was stored by the last write, if one was.
	running history.Event
}

// earlyStore is a scheduleStore that keeps the store's early grants.
type earlyStore struct {
	*scheduleStore
	store.EarlyGranter
}

func (s earlyStore) Self() store.Store { return s }

func (p *pod) withSchedules(inner store.Store) store.Store {
	s := &scheduleStore{Store: inner, ScheduleKeeper: inner.(store.ScheduleKeeper), pod: p}
	if early, can := inner.(store.EarlyGranter); can {
		return earlyStore{s, early}
	}
	return s
}

func (s *scheduleStore) Unwrap() store.Store { return s.Store }

func (s *scheduleStore) ReadSchedule(ctx context.Context, name string) (store.ScheduleRecord, error) {
	if s.arrival == 0 {
		s.arrival = s.pod.clock().tickAt(time.Now())
	}
	record, err := s.ScheduleKeeper.ReadSchedule(ctx, name)
	if err != nil {
		return record, err
	}
	if s.firstVersion == nil {
		s.firstVersion = new(record.Version)
	}
	schedule, err := record.Decode()
	if err == nil {
		record.Data, err = shifted(schedule, -time.Duration(s.pod.clock()))
	}
	return record, err
}

func (s *scheduleStore) WriteSchedule(ctx context.Context, c store.Claim, version int64, data []byte, keep time.Duration) error {
	p, clock := s.pod, s.pod.clock()
	schedule, err := store.ScheduleRecord{Version: version, Data: data}.Decode()
	if err == nil {
		data, err = shifted(schedule, time.Duration(clock))
	}
	if !(worker{pod: p}).succeeded(err) {
		return err
	}
	start := history.Now()
	event := func(kind history.Kind, tick, seen int64) history.Event {
		return history.Event{Kind: kind, Name: history.ScheduleName, Token: c.Token, Start: start, Value: tick, Seen: seen}
	}
	if version == *s.firstVersion+1 {
		p.finish(event(history.Newcomer, 0, s.arrival))
	}
	ran := s.running
	s.running = history.Event{}
	if ran.Outcome == history.Done && time.Duration(start-ran.End) > history.TickInterval {
		p.finish(event(history.Overrun, ran.Value, 0))
	}

	if schedule.Current.Outcome != store.RunRunning {
		err = s.ScheduleKeeper.WriteSchedule(ctx, c, version, data, keep)
		if last := schedule.LastSuccess; err == nil && last.Token == c.Token {
			p.finish(event(history.Recorded, clock.tickAt(last.Due), 0))
		}
		return err
	}
	s.running = p.begin(event(history.Attempt, clock.tickAt(schedule.Current.Due), clock.tickAt(time.Now())))
	if err = s.ScheduleKeeper.WriteSchedule(ctx, c, version, data, keep); err == nil {
		s.running.Outcome = history.Done
	}
	s.running.End = history.Now()
	p.report(s.running)
	return err
}
