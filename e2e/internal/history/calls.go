package history

import (
	"math"
	"slices"

	"github.com/anishathalye/porcupine"
)

// register is a value that each swap must find as it saw it. Every Value is unique, and the first is 0.
var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		swap := input.(Event)
		return swap.Seen == state, swap.Value
	},
}

// checkRegister leaves out swaps that were refused, and those of unknown outcome whose value
// nobody saw. If a refused one's value was seen, no order can explain that.
func checkRegister(swaps History) []Violation {
	seen := map[int64]bool{}
	for _, e := range swaps {
		seen[e.Seen] = true
	}
	swaps = swaps.where(func(e Event) bool { return e.Outcome == Done || e.Outcome == "" && seen[e.Value] })
	operations := make([]porcupine.Operation, len(swaps))
	for i, e := range swaps {
		operations[i] = porcupine.Operation{Input: e, Call: int64(e.Start), Return: math.MaxInt64}
		if e.Outcome == Done {
			operations[i].Return = int64(e.End)
		}
	}
	if porcupine.CheckOperations(register, operations) {
		return nil
	}
	// The first swap that did not see its predecessor's value is where to look.
	for i := 1; i < len(swaps); i++ {
		if swaps[i].Seen != swaps[i-1].Value {
			swaps = swaps[max(0, i-3) : i+1]
		}
	}
	return []Violation{{Linearizable, swaps}}
}

// checkLatch bounds each count by the calls that had begun and those that had succeeded.
func checkLatch(calls History, x excuses) (found []Violation) {
	countDowns := calls.Of(CountDown)
	for _, count := range calls.Of(Count) {
		begun := countDowns.where(func(e Event) bool { return e.Start <= count.End })
		done := countDowns.where(func(e Event) bool { return e.Outcome == Done && e.End < count.Start })
		counted := LatchCount - int(count.Seen)
		if counted > min(len(begun), LatchCount) || counted < min(len(done), LatchCount) && !x.forgot(calls[0].Start, count.End) {
			found = append(found, Violation{LatchCounts, append(begun, count)})
		}
	}
	return found
}

// checkOnce takes the events of one run. A call that succeeds follows a run of the function, and
// no holder starts the function after it while the run is remembered.
func checkOnce(calls History, x excuses) []Violation {
	runs := calls.Of(OnceRun)
	for _, call := range calls.Of(OnceCall) {
		if call.Outcome != Done {
			continue
		}
		if !slices.ContainsFunc(runs, func(e Event) bool { return e.Start < call.End }) {
			return []Violation{{RunsOnce, History{call}}}
		}
		for _, run := range runs {
			remembered := run.Start-runs[0].Start < Time(OnceKeep)
			if run.Start > call.End && remembered && !x.takenAway(run) && !x.forgot(calls[0].Start, run.Start) {
				return []Violation{{RunsOnce, History{call, run}}}
			}
		}
	}
	return nil
}
