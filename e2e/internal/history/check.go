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
