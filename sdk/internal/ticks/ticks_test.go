package ticks_test

import (
	"errors"
	"math"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/coco/coco/sdk/internal/ticks"
	"github.com/coco/coco/sdk/store"
)

const (
	day     = 24 * time.Hour
	lease   = 30 * time.Second
	noLimit = time.Duration(math.MaxInt64)
)

var midnight = time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)

func every(d time.Duration) ticks.Timetable {
	return func(after time.Time) time.Time { return after.Truncate(d).Add(d) }
}

// counting answers as robfig/cron's @every does.
func counting(d time.Duration) ticks.Timetable {
	return func(after time.Time) time.Time { return after.Add(d - time.Duration(after.Nanosecond())) }
}

func daily(hour, minute int, zone *time.Location) ticks.Timetable {
	return func(after time.Time) time.Time {
		for year, month, date := after.In(zone).Date(); ; date++ {
			if next := time.Date(year, month, date, hour, minute, 0, 0, zone); next.After(after) {
				return next
			}
		}
	}
}

// holder plays one process against a record.
type holder struct {
	*testing.T
	plan   ticks.Plan
	record store.Schedule
}

func (h *holder) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// start has a process that has just come up take over.
func (h *holder) start(when ticks.Timetable, catchUp time.Duration, now time.Time) {
	h.Helper()
	h.plan = ticks.Plan{When: when, Attempts: 3, CatchUp: catchUp, Lease: lease, UpSince: now}
	h.takeOver(now, false)
}

func (h *holder) takeOver(now time.Time, waited bool) (pause time.Duration) {
	h.Helper()
	var err error
	h.record, pause, err = h.plan.TakeOver(h.record, now, waited)
	h.ok(err)
	return pause
}

func (h *holder) decide(now time.Time) (action ticks.Action) {
	h.Helper()
	var err error
	h.record, action, err = h.plan.Decide(h.record, now, "pod", 1)
	h.ok(err)
	return action
}

// runs checks that exactly these ticks start now, and lets each succeed at once.
func (h *holder) runs(now time.Time, want ...time.Time) {
	h.Helper()
	for action := h.decide(now); action != ticks.Wait; action = h.decide(now) {
		if action != ticks.Start {
			continue
		}
		if len(want) == 0 || !h.record.Current.Due.Equal(want[0]) {
			h.Fatalf("at %v the tick %v starts, want %v", now, h.record.Current.Due, want)
		}
		h.record, want = h.plan.Finish(h.record, store.RunSucceeded, 0, ""), want[1:]
	}
	if len(want) > 0 {
		h.Fatalf("at %v the ticks %v did not start", now, want)
	}
}

func at(d time.Duration) time.Time { return midnight.Add(d) }

func TestCatchUp(t *testing.T) {
	for name, c := range map[string]struct {
		catchUp time.Duration
		want    []time.Time
	}{
		"by default":    {noLimit, []time.Time{at(5 * time.Hour)}},
		"just in time":  {59 * time.Minute, []time.Time{at(5 * time.Hour)}},
		"just too late": {59*time.Minute - 1, nil},
		"never":         {0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h := &holder{T: t}
			h.start(every(time.Hour), c.catchUp, at(time.Second))
			h.runs(at(time.Second))
			h.runs(at(time.Hour+time.Second), at(time.Hour))
			back := at(5*time.Hour + 59*time.Minute)
			h.start(every(time.Hour), c.catchUp, back)
			h.runs(back, c.want...)
			if last := h.record.Runs[0]; !last.Due.Equal(at(5*time.Hour)) || (last.Outcome == store.RunMissed) != (c.want == nil) {
				t.Errorf("the last run is %+v", last)
			}
			h.runs(at(6*time.Hour), at(6*time.Hour))
		})
	}
}

func TestAYearOfMissedSecondsTakesLittleWork(t *testing.T) {
	year, back := 365*day, at(365*day+time.Second/2)
	onlyInJanuary := func(after time.Time) time.Time {
		if next := every(time.Second)(after); next.Before(at(20 * day)) {
			return next
		}
		return at(2 * year)
	}
	for name, c := range map[string]struct {
		when ticks.Timetable
		want time.Time
	}{
		"every": {every(time.Second), at(year)}, "counting": {counting(time.Second), at(year)},
		"a burst": {onlyInJanuary, at(20*day - time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			h, asked := &holder{T: t}, 0
			h.start(c.when, noLimit, midnight)
			h.start(func(after time.Time) time.Time { asked++; return c.when(after) }, noLimit, back)
			if h.runs(back, c.want); asked > 1100 {
				t.Errorf("the timetable was asked %d times", asked)
			}
		})
	}
}

func TestACountingTimetableKeepsItsRhythmOverRestarts(t *testing.T) {
	h := &holder{T: t}
	h.start(counting(time.Hour), noLimit, at(7*time.Minute))
	h.start(counting(time.Hour), noLimit, at(50*time.Minute))
	h.runs(at(67*time.Minute), at(67*time.Minute))
	h.start(counting(time.Hour), noLimit, at(9*time.Hour))
	h.runs(at(9*time.Hour), at(8*time.Hour+7*time.Minute))
}

func TestDaylightSavingChanges(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	// 02:30 does not exist on the first of these days, and comes twice on the second.
	for _, change := range []time.Time{time.Date(2027, 3, 28, 0, 0, 0, 0, berlin), time.Date(2027, 10, 31, 0, 0, 0, 0, berlin)} {
		for when, want := range map[*ticks.Timetable]time.Duration{
			new(daily(2, 30, berlin)): 3, new(every(time.Hour)): change.AddDate(0, 0, 2).Sub(change.AddDate(0, 0, -1)) / time.Hour,
		} {
			h, from, ran := &holder{T: t}, change.AddDate(0, 0, -1), time.Duration(0)
			for now := from; !now.After(from.AddDate(0, 0, 3)); now = now.Add(10 * time.Minute) {
				h.start(*when, noLimit, now) // Each look is by a new process.
				if due := (*when)(now.Add(-1)); due.Equal(now) && now.After(from) {
					h.runs(now, due)
					ran++
				}
				h.runs(now)
			}
			if ran != want {
				t.Errorf("around %v, %d ticks ran, want %d", change, ran, want)
			}
		}
	}
}

func TestATimetableIsAskedInLocalTime(t *testing.T) {
	_, _ = ticks.Timetable(func(after time.Time) time.Time {
		if after.Location().String() != "Local" {
			t.Errorf("it was asked in %v", after.Location())
		}
		return time.Time{}
	}).Next(midnight)
}

func TestAChangedTimetableNeitherRepeatsNorWaitsForTheOldOne(t *testing.T) {
	h := &holder{T: t}
	h.start(daily(3, 0, time.UTC), noLimit, midnight)
	h.runs(at(3*time.Hour), at(3*time.Hour))
	h.start(daily(4, 0, time.UTC), noLimit, at(12*time.Hour))
	h.runs(at(12 * time.Hour))
	h.runs(at(day + 3*time.Hour))
	h.runs(at(day+4*time.Hour), at(day+4*time.Hour))
	h.start(every(time.Minute), noLimit, at(day+5*time.Hour+time.Second))
	h.runs(at(day+5*time.Hour+time.Minute), at(day+5*time.Hour+time.Minute))
}

func TestSteppedClocks(t *testing.T) {
	h := &holder{T: t}
	h.start(every(time.Hour), noLimit, midnight)
	h.runs(at(time.Hour), at(time.Hour))
	h.runs(at(30 * time.Minute))
	h.runs(at(time.Hour))
	h.runs(at(3*time.Hour+time.Minute), at(3*time.Hour))

	// A clock that is years ahead runs one tick, and does not stop the schedule until then.
	h.runs(at(900*day), at(900*day))
	h.runs(at(2*time.Hour + time.Minute))
	h.runs(at(3 * time.Hour))
	h.runs(at(4*time.Hour), at(4*time.Hour))
}

func TestAnOverrunIsFollowedByTheLatestTick(t *testing.T) {
	h := &holder{T: t}
	h.start(every(time.Second), noLimit, midnight)
	h.decide(at(time.Second))
	h.record = h.plan.Finish(h.record, store.RunSucceeded, 3500*time.Millisecond, "")
	h.runs(at(4500*time.Millisecond), at(4*time.Second))
}

func TestAnUnfinishedTickAfterAllWereDown(t *testing.T) {
	for name, c := range map[string]struct {
		catchUp, back time.Duration
		waited        bool
		want          []time.Time
	}{
		"is resumed":                      {noLimit, 90 * time.Minute, false, []time.Time{at(time.Hour)}},
		"yields to a later tick":          {noLimit, 190 * time.Minute, false, []time.Time{at(3 * time.Hour)}},
		"obeys CatchUp":                   {time.Minute, 90 * time.Minute, false, nil},
		"is resumed if it was just alive": {time.Minute, 90 * time.Minute, true, []time.Time{at(time.Hour)}},
	} {
		t.Run(name, func(t *testing.T) {
			h := &holder{T: t}
			h.start(every(time.Hour), c.catchUp, midnight)
			h.decide(at(time.Hour))
			h.plan.UpSince = at(c.back)
			h.takeOver(at(c.back), c.waited)
			h.runs(at(c.back), c.want...)
		})
	}
}

func TestPausesDoubleAndFitBeforeTheNextTick(t *testing.T) {
	for interval, want := range map[time.Duration][2]time.Duration{
		day: {time.Second, 2 * time.Second}, time.Second: {100 * time.Millisecond, 200 * time.Millisecond},
	} {
		h := &holder{T: t}
		h.start(every(interval), noLimit, midnight)
		var got [2]time.Duration
		for i := range got {
			h.decide(at(interval))
			h.record = h.plan.Finish(h.record, store.RunFailed, 0, "")
			got[i] = h.takeOver(at(interval+time.Minute), true) // The successor's clock is ahead.
		}
		if got != want {
			t.Errorf("every %v: got the pauses %v, want %v", interval, got, want)
		}
	}
}

func TestUnusableTimetables(t *testing.T) {
	for name, when := range map[string]ticks.Timetable{
		"never":       func(time.Time) time.Time { return time.Time{} },
		"too far":     func(after time.Time) time.Time { return after.AddDate(9000, 0, 0) },
		"stuck":       func(after time.Time) time.Time { return after },
		"in the past": func(after time.Time) time.Time { return after.Add(-1) },
	} {
		if _, _, err := (ticks.Plan{When: when}).TakeOver(store.Schedule{}, midnight, false); !errors.Is(err, ticks.ErrTimetable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestJitterIsNotTakenForFallingBehind(t *testing.T) {
	h := &holder{T: t}
	h.start(every(time.Minute), noLimit, midnight)
	for i := range 5 {
		due := at(time.Duration(i+1) * time.Minute)
		h.runs(due.Add(time.Duration(i)*time.Millisecond), due)
	}
	h.runs(at(7*time.Minute), at(6*time.Minute), at(7*time.Minute))
}
