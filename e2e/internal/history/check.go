package history

import (
	"fmt"
	"slices"
	"time"
)

// Rule names a guarantee.
type Rule string

// The rules that [History.Check] applies.
const (
	Exclusion    Rule = "holders never exceed the limit"
	ToldFirst    Rule = "a holder is told before its successor enters"
	TokensRise   Rule = "tokens rise"
	OwnerOnly    Rule = "only its owner removes a claim"
	Linearizable Rule = "a fenced register is linearizable"
	LatchCounts  Rule = "a latch counts each call once"
	RunsOnce     Rule = "a recorded run is not repeated"
	LeavesLast   Rule = "a member is told before others see it leave"
	TicksInOrder Rule = "ticks run in order, and none before it is due"
	TickOnce     Rule = "a recorded tick is not repeated"
	TickLimit    Rule = "a tick is started no more often than its attempts allow"
	EveryTick    Rule = "every tick runs until it succeeds or has spent its attempts"
	OnTime       Rule = "calls return on time"
	KnownErrors  Rule = "errors are those of the contract"
)

// Violation is a broken rule, with the events that show it.
type Violation struct {
	Rule     Rule
	Evidence History
}

// surroundings is how much history a report shows around its evidence.
const surroundings = Time(5 * time.Second)

// Report shows the evidence, and the faults and the resource's history around it.
func (v Violation) Report(h History) string {
	last := v.Evidence[len(v.Evidence)-1]
	around := h.where(func(e Event) bool {
		e.End = max(e.End, e.Start)
		return e.during(last.Start-surroundings, last.Start) && slices.Contains([]Kind{Fault, Revoke, Delete, Amnesia, Pause}, e.Kind) ||
			e.Name == last.Name && e.during(last.Start-surroundings/50, last.Start)
	})
	return fmt.Sprintf("broken: %s\n%vhistory:\n%v", v.Rule, v.Evidence, around)
}

// Check returns every violation in a history whose pods have all ended.
func (h History) Check() []Violation {
	x := excuses{h.Of(Pause), h.Of(Revoke, Delete), h.Of(Amnesia)}
	var found []Violation
	for _, holds := range h.Of(Hold).byName() {
		holds = holds.where(func(e Event) bool { return !x.takenAway(e) })
		found = slices.Concat(found, checkOverlaps(holds, x), checkTokens(holds), checkRemovals(holds, x))
	}
	for _, swaps := range h.Of(Swap).byName() {
		found = append(found, checkRegister(swaps)...)
	}
	for _, calls := range h.Of(CountDown, Count).byName() {
		found = append(found, checkLatch(calls, x)...)
	}
	for _, calls := range h.Of(OnceCall, OnceRun).byName() {
		found = append(found, checkOnce(calls, x)...)
	}
	found = slices.Concat(found, checkGroup(h, x), checkSchedule(h, x))
	for _, e := range h.Of(Overdue, Surprise) {
		if e.Kind == Surprise {
			found = append(found, Violation{KnownErrors, History{e}})
		} else if !x.paused(e.Pod, e.Start, e.End) {
			found = append(found, Violation{OnTime, History{e}})
		}
	}
	return found
}

// excuses are the events that the guarantees themselves leave out.
type excuses struct{ pauses, removals, amnesias History }

func (x excuses) paused(pod string, start, end Time) bool {
	return slices.ContainsFunc(x.pauses, func(e Event) bool { return e.Pod == pod && e.during(start, end) })
}

// atWork reports whether a holder that began earlier still counts at t. It does for as long as Hold.Err was nil,
// whatever happened to it. Unless its process was paused, it also counts until its work stopped.
func (x excuses) atWork(hold Event, t Time) bool {
	return hold.Believed > t || hold.End > t && !x.paused(hold.Pod, hold.Believed, hold.End)
}

func (x excuses) forgot(start, end Time) bool {
	return slices.ContainsFunc(x.amnesias, func(e Event) bool { return e.during(start, end) })
}

// takenAway reports whether the hold's claim may have been removed from outside. Only fencing
// protects against such a holder. A revoked lease is in use until its pod's next renewal.
func (x excuses) takenAway(hold Event) bool {
	return slices.ContainsFunc(x.removals, func(e Event) bool {
		if e.Kind == Delete {
			return e.Name == hold.Name && e.Token == hold.Token
		}
		return e.Pod == hold.Pod && e.during(hold.Asked, max(hold.Start, hold.End))
	})
}
