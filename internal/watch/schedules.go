package watch

import (
	"slices"

	"github.com/coco/coco/sdk/store"
)

// Running reports whether a schedule's job is running. The record alone cannot tell: it still says so
// after the process has died, until another takes over.
func (r *Resource) Running() bool {
	return r.Schedule != nil && r.Schedule.Current.Outcome == store.RunRunning &&
		len(r.Holders) > 0 && r.Holders[0].Token == r.Schedule.Current.Token
}

// Finished reports whether a schedule's timetable has no more ticks.
func (r *Resource) Finished() bool {
	return r.Schedule != nil && r.Schedule.Next.IsZero() && r.Schedule.Current.IsZero()
}

// Unattended reports whether a schedule has ticks to come and no process to run them.
func (r *Resource) Unattended() bool {
	return r.Schedule != nil && len(r.Holders) == 0 && !r.Finished()
}

// Failures counts what has gone wrong since a schedule's last success, as far back as its record goes:
// the attempts that failed or were lost, and the ticks that were given up or missed.
func (r *Resource) Failures() (attempts, ticks int) {
	if r.Schedule == nil {
		return 0, 0
	}
	if attempts = r.Schedule.Current.Attempts; r.Running() {
		attempts = max(attempts-1, 0)
	}
	for _, run := range r.Schedule.Runs {
		if run.Outcome == store.RunSucceeded {
			break
		}
		attempts, ticks = attempts+run.Attempts, ticks+1
	}
	return attempts, ticks
}

func (s *step) putSchedules() {
	for _, name := range s.update.Schedules.Gone {
		r := store.Resource{Kind: store.KindSchedule, Name: name}
		if q := s.queues[r]; q != nil && q.schedule != nil {
			s.touch(r).schedule = nil
			s.witness(Event{Type: ScheduleGone, Resource: r})
		}
	}
	for _, schedule := range s.update.Schedules.Put {
		q := s.touch(store.Resource{Kind: store.KindSchedule, Name: schedule.Name})
		before := attemptsOf(q.schedule)
		for _, run := range slices.Backward(attemptsOf(&schedule)) {
			if !slices.ContainsFunc(before, func(old store.ScheduleRun) bool { return sameAttempt(old, run) }) {
				s.witnessRun(q, run)
			}
		}
		q.schedule = &schedule
	}
}

// attemptsOf lists the latest attempt at each tick in a record, newest first.
func attemptsOf(schedule *store.Schedule) []store.ScheduleRun {
	switch {
	case schedule == nil:
		return nil
	case schedule.Current.IsZero():
		return schedule.Runs
	}
	return append([]store.ScheduleRun{schedule.Current}, schedule.Runs...)
}

// Ticks lists the tick in progress and the last ones of a schedule, newest first.
func (r *Resource) Ticks() []store.ScheduleRun { return attemptsOf(r.Schedule) }

func sameAttempt(a, b store.ScheduleRun) bool {
	return a.Due.Equal(b.Due) && a.Started.Equal(b.Started) && a.Outcome == b.Outcome
}

var runEvents = map[store.RunOutcome]EventType{
	store.RunRunning: RunStarted, store.RunSucceeded: RunSucceeded, store.RunFailed: RunFailed,
	store.RunLost: RunLost, store.RunCancelled: RunCancelled, store.RunMissed: RunMissed,
}

func (s *step) witnessRun(q *queue, run store.ScheduleRun) {
	what, known := runEvents[run.Outcome]
	if !known {
		return
	}
	e := Event{Type: what, Resource: q.resource, Owner: store.Owner{Name: run.Owner}, Token: run.Token, Detail: run.Error}
	if len(q.claims) > 0 && q.claims[0].Token == run.Token {
		e.Lease, e.Owner = q.claims[0].Lease, s.owner(q.claims[0].Lease)
	}
	s.witness(e)
}
