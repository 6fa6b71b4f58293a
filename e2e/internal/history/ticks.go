package history

import (
	"slices"
	"time"
)

// The pods' schedule.
const (
	ScheduleName = "schedule"
	TickInterval = 400 * time.Millisecond
	TickAttempts = 3
)

// owedFor is how late a tick may be and still have to run, when later ones are due too. A later one is
// passed over if its pod was cut off or cannot keep up, which the history does not show.
const owedFor = 5 * time.Second

// TickAt is the number of the last tick that is due at t.
func TickAt(t time.Time) int64 { return t.UnixNano() / int64(TickInterval) }

// Stalled says so unless a tick has succeeded since a time, or no pod runs the schedule.
func (h History) Stalled(since Time) []string {
	succeeded := func(e Event) bool { return e.Kind == Tick && e.Outcome == Done && e.Start > since }
	if len(h.Of(Serving)) == 0 || slices.ContainsFunc(h, succeeded) {
		return nil
	}
	return []string{"no tick has succeeded"}
}

// schedule is the schedule's events. The maps are by tick.
type schedule struct {
	excuses
	all                      History
	runs, attempts, recorded map[int64]History
	// stored are the attempts that the store confirmed. Any of the others may have been stored too.
	stored History
}

func checkSchedule(h History, x excuses) []Violation {
	all := h.Of(Tick, Attempt, Recorded, Overrun, Newcomer, Drained)
	byTick := func(kind Kind) map[int64]History {
		return groupBy(all.Of(kind), func(e Event) int64 { return e.Value })
	}
	s := schedule{
		x, all, byTick(Tick), byTick(Attempt), byTick(Recorded),
		all.where(func(e Event) bool { return e.Kind == Attempt && e.Outcome == Done }),
	}
	held := all.where(func(e Event) bool { return e.Kind == Tick && !x.takenAway(e) })
	return slices.Concat(checkOverlaps(held, x), s.checkOrder(held), s.checkRepeats(held), s.checkAttempts(), s.checkGaps())
}

// checkOrder allows equal tokens, as a pod keeps its claim from tick to tick. Only a tick's first attempt must wait for
// the clock: the next may fall to a pod whose clock is slower.
func (s schedule) checkOrder(runs History) (found []Violation) {
	for i := 1; i < len(runs); i++ {
		before, run := runs[i-1], runs[i]
		if run.Token < before.Token {
			found = append(found, Violation{TokensRise, History{before, run}})
		}
		if run.Value < before.Value && !s.forgot(before.Asked, run.Start) {
			found = append(found, Violation{TicksInOrder, History{before, run}})
		}
	}
	for tick, attempts := range s.attempts {
		if attempts[0].Seen < tick {
			found = append(found, Violation{TicksInOrder, attempts[:1]})
		}
	}
	return found
}

// checkRepeats also finds a success that was never recorded, if the pod that had it kept the schedule and ran it again.
func (s schedule) checkRepeats(runs History) (found []Violation) {
	for _, run := range runs {
		for _, done := range slices.Concat(s.recorded[run.Value], s.runs[run.Value]) {
			settled := done.Kind == Recorded || done.Outcome == Done && done.Token == run.Token
			if settled && done.End < run.Start && !s.forgot(done.Start, run.Start) {
				found = append(found, Violation{TickOnce, History{done, run}})
				break
			}
		}
	}
	return found
}

// checkAttempts does not count the last run of a pod that was told to stop, unless it succeeded.
func (s schedule) checkAttempts() (found []Violation) {
	byPod := groupBy(s.all.Of(Tick, Drained), func(e Event) string { return e.Pod })
	cancelled := func(run Event) bool {
		own := byPod[run.Pod]
		return run.Outcome != Done && own[len(own)-1].Kind == Drained && own[len(own)-2].Start == run.Start
	}
	for _, runs := range s.runs {
		runs = slices.DeleteFunc(slices.Clone(runs), cancelled)
		for i := TickAttempts; i < len(runs); i++ {
			if !s.forgot(runs[i-TickAttempts].Asked, runs[i].Start) {
				found = append(found, Violation{TickLimit, runs[:i+1]})
				break
			}
		}
	}
	return found
}

// checkGaps looks at the ticks that the schedule left behind each time that it moved on.
func (s schedule) checkGaps() (found []Violation) {
	if len(s.stored) == 0 {
		return nil
	}
	last := s.stored[0]
	for _, next := range s.stored[1:] {
		// Unless the store has forgotten, last is the latest attempt at the highest tick so far.
		if next.Value > last.Value && !s.mayMoveOn(last, next) {
			found = append(found, Violation{EveryTick, History{last, next}})
		}
		last = next
	}
	return found
}

// mayMoveOn has the manual's rules for late and missed ticks.
func (s schedule) mayMoveOn(last, next Event) bool {
	unfinished, skipped := !s.finished(last.Value), false
	for tick := last.Value + 1; tick < next.Value && !skipped; tick++ {
		skipped = !s.finished(tick)
	}
	if !unfinished && !skipped || s.forgot(last.Start, next.End) {
		return true
	}
	// For all that a newcomer can tell, all pods were down until it came.
	firstTried := s.attempts[last.Value][0].Start
	allDown := slices.ContainsFunc(s.all, func(e Event) bool {
		return e.Kind == Newcomer && e.Seen > last.Value && e.Start <= next.Start && (e.Start >= firstTried || e.Pod == next.Pod)
	})
	// An overrun also passes over the ticks that were waiting to be caught up when it began.
	overran := slices.ContainsFunc(s.all, func(e Event) bool { return e.Kind == Overrun && e.Value == last.Value && e.Token == last.Token })
	// The clock was somewhere within the tick that next saw.
	tooLate := time.Duration(next.Seen-last.Value)*TickInterval > owedFor
	return allDown || !unfinished && (overran || tooLate)
}

// finished reports whether the tick succeeded or may have spent its attempts, each of which has a token of its own.
// An attempt is spent without a run if its pod dies or loses its hold just after storing it.
func (s schedule) finished(tick int64) bool {
	return slices.ContainsFunc(s.runs[tick], func(e Event) bool { return e.Outcome == Done && e.Loss == "" }) ||
		len(groupBy(s.attempts[tick], func(e Event) int64 { return e.Token })) >= TickAttempts
}
