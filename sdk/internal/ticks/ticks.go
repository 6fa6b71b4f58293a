// Package ticks makes every decision about a schedule. It has no clock, goroutine or I/O.
//
// One process at a time holds the schedule's claim, and only that one reads the clock and changes the
// record. It calls [Plan.TakeOver] once, and then [Plan.Decide] and [Plan.Finish] for each attempt. It
// stores the record before it acts on it. Ticks are told apart by the record alone, in which After moves
// forward, so clocks that disagree change when a tick runs and never whether it runs again.
package ticks

import (
	"fmt"
	"slices"
	"time"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

const (
	// History is how many ticks a record remembers.
	History = 10
	// Punctual is how late a tick may start and still be on time, however small CatchUp is.
	Punctual = 5 * time.Second

	// handOverSlack is how late, beyond a lease, a change of holder can make a tick: a minute between
	// two clocks, and a little for the store.
	handOverSlack = 75 * time.Second
	// slipping is how many ticks in a row must each start later than the last, to show that the schedule cannot keep up.
	slipping = 5
	// maxSkew is how far apart clocks are assumed to be at most.
	maxSkew = time.Hour

	firstPause, longestPause, shortestPause = time.Second, 5 * time.Minute, time.Millisecond
)

// Plan is what one process knows of a schedule, apart from the record.
type Plan struct {
	When     Timetable
	Attempts int
	CatchUp  time.Duration
	Lease    time.Duration
	// UpSince is a time since which some process is known to have been running the schedule without
	// a break. A tick from before then may have been missed because all were down.
	UpSince time.Time
	// BackSince is when this process last came back from being cut off from the store, or zero.
	BackSince time.Time
}

// TakeOver returns the record as a new holder goes on with it, and how long that holder must first
// pause. The pause is a duration and no time of day, so it is the same whatever the clocks say.
// Waited says that the holder had to wait for the claim.
func (p Plan) TakeOver(s store.Schedule, now time.Time, waited bool) (_ store.Schedule, pause time.Duration, err error) {
	now = now.UTC()
	if s.After.IsZero() {
		if s, err = p.passTo(s, now); err == nil && s.Next.IsZero() {
			err = fmt.Errorf("%w: it has no tick after %s", ErrTimetable, now.Format(time.RFC3339))
		}
		return s, 0, err
	}
	// Nobody wrote down when a killed run ended. If its claim was still there to wait for, that was just now.
	justKilled := s.Current.Outcome == store.RunRunning && waited
	if s.Current.Outcome == store.RunRunning {
		s.Current.Outcome, s.Current.Error = store.RunLost, "its process died or lost its hold"
	}
	if s, err = p.adoptTimetable(s, now); err != nil || s.Current.IsZero() {
		return s, 0, err
	}
	switch {
	case s.Current.Attempts >= p.Attempts || !justKilled && p.tooLateToResume(s, now):
		s = settle(s)
	case s.Current.Outcome != store.RunCancelled:
		pause = p.pause(s)
	}
	if !s.Next.IsZero() && s.Next.Before(p.UpSince) && s.Next.Before(now) {
		// The unfinished tick may pass to another process before the next begins. That one will see that the record
		// has changed, and cannot tell that all were down, so the record must not owe it the missed ticks.
		s, err = p.When.skipToLatest(s, now)
	}
	return s, pause, err
}

// adoptTimetable changes nothing unless the last holder had another timetable. This one's ticks are then
// not owed for the time in which the other had none. Otherwise a nightly job that is moved from 03:00 to
// 04:00 by a deploy at noon would run again at once.
func (p Plan) adoptTimetable(s store.Schedule, now time.Time) (store.Schedule, error) {
	own, err := p.When.Next(s.After)
	if err != nil {
		return s, err
	}
	covered := now
	if !s.Next.IsZero() && s.Next.Before(now) {
		covered = s.Next
	}
	if s.Next = own; own.IsZero() || !own.Before(covered) {
		return s, nil
	}
	if s, err = p.When.skipToLatest(s, covered.Add(-time.Nanosecond)); err != nil {
		return s, err
	}
	return p.passTo(s, s.Next)
}

// tooLateToResume reports whether the unfinished tick was left when all processes went down, and has
// since been overtaken by the next one or by CatchUp.
func (p Plan) tooLateToResume(s store.Schedule, now time.Time) bool {
	left := s.Current.Started.Add(s.Current.Took)
	overtaken := !s.Next.IsZero() && s.Next.Before(p.UpSince)
	return p.UpSince.After(left) && (overtaken || now.Sub(left) > max(p.CatchUp, Punctual))
}

// pause doubles with each attempt. It is cut so that all the pauses of a tick fit before the next one.
func (p Plan) pause(s store.Schedule) time.Duration {
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	if !s.Next.IsZero() {
		gap := s.Next.Sub(s.After)
		backoff = retry.Backoff{First: min(firstPause, gap/10), Longest: min(longestPause, gap/time.Duration(p.Attempts))}
	}
	return max(backoff.After(s.Current.Attempts-1), shortestPause)
}

// Action is what the holder does next.
type Action int

const (
	// Wait leaves the record as it is until Next, or for good if that is zero.
	Wait Action = iota
	// Start stores the record, and then runs its Current.
	Start
	// Miss stores the record, whose newest run was too late to start.
	Miss
	// Pass stores the record, which has moved on with nothing to run.
	Pass
)

// Decide returns what to do now, and the record that goes with it. Owner and token name the holder.
func (p Plan) Decide(s store.Schedule, now time.Time, owner string, token int64) (_ store.Schedule, _ Action, err error) {
	now = now.UTC()
	attempt := store.ScheduleRun{
		Due: s.Current.Due, Attempts: s.Current.Attempts + 1, Outcome: store.RunRunning, Owner: owner, Token: token, Started: now,
	}
	switch {
	case !s.Current.IsZero():
		s.Current = attempt
		return s, Start, nil
	case s.After.Sub(now) > maxSkew:
		// A clock that was far ahead has been here. Waiting for its time to come could stop the schedule for years.
		s, err = p.passTo(s, now)
		return s, Pass, err
	case s.Next.IsZero() || s.Next.After(now):
		return s, Wait, nil
	}

	missed := !p.isOwed(s, now)
	if missed {
		if s, err = p.When.skipToLatest(s, now); err != nil {
			return s, Wait, err
		}
	}
	attempt.Due = s.Next
	s, err = p.passTo(s, attempt.Due)
	switch {
	case slices.ContainsFunc(s.Runs, func(r store.ScheduleRun) bool { return r.Due.Equal(attempt.Due) }):
		return s, Pass, err // After was turned back, as above.
	case missed && now.Sub(attempt.Due) > p.CatchUp:
		s.Current = store.ScheduleRun{Due: attempt.Due, Outcome: store.RunMissed}
		return settle(s), Miss, err
	}
	s.Current = attempt
	return s, Start, err
}

// isOwed reports whether Next runs even if later ticks are due too. That is so if it is on time, or was only
// held up by a change of holder. It is not so if all processes were down or cut off, or the job is too slow for its ticks.
func (p Plan) isOwed(s store.Schedule, now time.Time) bool {
	allowed := Punctual
	if !s.Next.Before(p.BackSince) && !isSlipping(s.Runs) {
		allowed = max(min(p.Lease+handOverSlack, p.CatchUp), Punctual)
	}
	overran := len(s.Runs) > 0 && s.Runs[0].Due.Before(s.Next) && s.Runs[0].Took > s.Next.Sub(s.Runs[0].Due)
	return !s.Next.Before(p.UpSince) && !overran && now.Sub(s.Next) <= allowed
}

// isSlipping reports whether each of the last few ticks started later than the one before it, which was itself more
// than a tick behind. That happens when a tick's attempts, pauses and writes together take longer than the interval,
// though no one run of the job does.
func isSlipping(runs []store.ScheduleRun) bool {
	if len(runs) <= slipping {
		return false
	}
	for i, run := range runs[:slipping] {
		before := runs[i+1]
		if !before.Started.After(run.Due) || run.Started.Sub(run.Due) <= before.Started.Sub(before.Due) {
			return false
		}
	}
	return true
}

// Finish returns the record after the running attempt has ended.
func (p Plan) Finish(s store.Schedule, outcome store.RunOutcome, took time.Duration, problem string) store.Schedule {
	s.Current.Outcome, s.Current.Took, s.Current.Error = outcome, took, problem
	switch {
	case outcome == store.RunCancelled:
		s.Current.Attempts--
	case outcome == store.RunSucceeded:
		s.LastSuccess = s.Current
		return settle(s)
	case s.Current.Attempts >= p.Attempts:
		return settle(s)
	}
	return s
}

// passTo marks every tick up to a time as dealt with.
func (p Plan) passTo(s store.Schedule, after time.Time) (_ store.Schedule, err error) {
	s.After = after
	s.Next, err = p.When.Next(after)
	return s, err
}

// settle moves the current tick to the history.
func settle(s store.Schedule) store.Schedule {
	s.Runs = append([]store.ScheduleRun{s.Current}, s.Runs[:min(len(s.Runs), History-1)]...)
	s.Current = store.ScheduleRun{}
	return s
}
