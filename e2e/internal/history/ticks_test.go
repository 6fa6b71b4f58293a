package history

import (
	"slices"
	"testing"
)

// try is a stored attempt at a tick that is just due, and then its run.
func try(tick, token int64, outcome Outcome) History {
	run := lock("a", token, 0, 0, 0)
	run.Kind, run.Value, run.Outcome = Tick, tick, outcome
	return History{{Kind: Attempt, Pod: "a", Token: token, Value: tick, Seen: tick, Outcome: Done}, run}
}

func one(kind Kind, tick, token, seen int64) History {
	return History{{Kind: kind, Pod: "a", Value: tick, Token: token, Seen: seen}}
}

// inTurn has each event begin after the one before it has ended.
func inTurn(parts ...History) History {
	h := slices.Concat(parts...)
	for i := range h {
		e, start := &h[i], Time(10*(i+1))
		e.Asked, e.Start, e.Believed, e.End = start, start, start+5, start+5
	}
	return h
}

func TestCheckSchedule(t *testing.T) {
	first, amnesia := try(1, 1, Done), one(Amnesia, 0, 0, 0)
	failedTwice := inTurn(try(1, 1, Refused), try(1, 2, Refused))
	spent := inTurn(failedTwice, try(1, 3, Refused))
	overlapping := inTurn(first, try(2, 2, Done))
	overlapping[1].Believed, overlapping[1].End = 99, 99
	early, lost := try(2, 1, Done), try(1, 1, Done)
	early[0].Seen, lost[1].Loss = 1, "unrenewed"
	longAfter := int64(owedFor/TickInterval) + 2
	checkCases(t, map[string]checkCase{
		"ticks in turn":                   {inTurn(first, one(Recorded, 1, 1, 0), try(2, 1, Done), try(3, 2, Done)), ""},
		"ticks overlap":                   {overlapping, Exclusion},
		"a token falls":                   {inTurn(try(1, 2, Done), try(2, 1, Done)), TokensRise},
		"an earlier tick":                 {inTurn(try(2, 1, Done), try(1, 2, Done)), TicksInOrder},
		"a tick before it is due":         {inTurn(first, early), TicksInOrder},
		"the record is turned back":       {inTurn(first, one(Recorded, 1, 1, 0), try(2, 1, Done), amnesia, try(1, 2, Done)), ""},
		"a recorded tick again":           {inTurn(first, one(Recorded, 1, 1, 0), try(1, 2, Done)), TickOnce},
		"an unrecorded tick again":        {inTurn(first, try(1, 2, Done)), ""},
		"a success again in one turn":     {inTurn(first, first), TickOnce},
		"attempts are spent":              {inTurn(spent, try(2, 4, Done)), ""},
		"an attempt too many":             {inTurn(spent, try(1, 4, Done)), TickLimit},
		"a cancelled run is free":         {inTurn(spent, one(Drained, 0, 0, 0), byPod("b", try(1, 4, Done))), ""},
		"attempts are forgotten":          {inTurn(spent, amnesia, try(1, 4, Done)), ""},
		"an attempt too few":              {inTurn(failedTwice, try(2, 3, Done)), EveryTick},
		"killed before the last run":      {inTurn(failedTwice, one(Attempt, 1, 3, 1), try(2, 4, Done)), ""},
		"a lost run is not tried again":   {inTurn(lost, try(2, 2, Done)), EveryTick},
		"a tick is skipped":               {inTurn(first, try(3, 2, Done)), EveryTick},
		"skipped after an overrun":        {inTurn(first, one(Overrun, 1, 1, 0), try(3, 1, Done)), ""},
		"an earlier attempt overran":      {inTurn(try(1, 1, Refused), one(Overrun, 1, 1, 0), try(1, 2, Done), try(3, 2, Done)), EveryTick},
		"given up after an overrun":       {inTurn(try(1, 1, Refused), one(Overrun, 1, 1, 0), try(3, 2, Done)), EveryTick},
		"skipped when far too late":       {inTurn(first, try(longAfter, 2, Done)), ""},
		"skipped when not quite too late": {inTurn(first, try(longAfter-1, 2, Done)), EveryTick},
		"missed before a newcomer came":   {inTurn(first, one(Newcomer, 0, 2, 2), try(3, 2, Done)), ""},
		"skipped after a newcomer came":   {inTurn(first, one(Newcomer, 0, 2, 1), try(3, 2, Done)), EveryTick},
		"the schedule starts afresh":      {inTurn(first, amnesia, try(3, 2, Done)), ""},
	})
}

func byPod(pod string, h History) History {
	for i := range h {
		h[i].Pod = pod
	}
	return h
}

func TestAHealedScheduleMustCarryOn(t *testing.T) {
	h := inTurn(one(Serving, 0, 0, 0), try(1, 1, Done), try(2, 1, Refused))
	if problems := h.Stalled(0); problems != nil {
		t.Error(problems)
	}
	if h.Stalled(h[2].End) == nil {
		t.Error("a failed tick counted, or one from before the healing")
	}
}
