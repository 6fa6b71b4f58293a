package history

import (
	"slices"
	"testing"
)

func lock(pod string, token int64, start, believed, end Time) Event {
	return Event{Kind: Hold, Pod: pod, Name: "r", Token: token, Weight: 1, Limit: 1, Asked: start, Start: start, Believed: believed, End: end}
}

func share(weight, limit int, start, end Time) Event {
	return Event{Kind: Hold, Name: "r", Token: int64(start), Weight: weight, Limit: limit, Start: start, Believed: end, End: end}
}

func swap(seen, value int64, start, end Time, outcome Outcome) Event {
	return Event{Kind: Swap, Name: "r", Seen: seen, Value: value, Start: start, End: end, Outcome: outcome}
}

func call(kind Kind, start, end Time, outcome Outcome) Event {
	return Event{Kind: kind, Pod: "a", Name: "r", Asked: start, Start: start, End: end, Outcome: outcome}
}

func counted(n int64, start, end Time) Event {
	return Event{Kind: Count, Name: "r", Seen: LatchCount - n, Start: start, End: end}
}

func TestCheck(t *testing.T) {
	removed := lock("a", 1, 1, 2, 3)
	removed.Loss = Removed
	expired := 2 + Time(OnceKeep)
	checkCases(t, map[string]checkCase{
		"holds in turn":            {History{lock("a", 1, 1, 2, 3), lock("b", 2, 4, 5, 6)}, ""},
		"two holders":              {History{lock("a", 1, 1, 5, 5), lock("b", 2, 4, 5, 6)}, Exclusion},
		"told late":                {History{lock("a", 1, 1, 2, 5), lock("b", 2, 4, 5, 6)}, ToldFirst},
		"told late while paused":   {History{lock("a", 1, 1, 2, 5), call(Pause, 3, 5, ""), lock("b", 2, 4, 5, 6)}, ""},
		"believing after a pause":  {History{lock("a", 1, 1, 5, 5), call(Pause, 3, 5, ""), lock("b", 2, 4, 5, 6)}, Exclusion},
		"revoked from outside":     {History{lock("a", 1, 1, 5, 5), call(Revoke, 2, 3, ""), lock("b", 2, 4, 5, 6)}, ""},
		"an earlier revoke":        {History{call(Revoke, 1, 2, ""), lock("a", 1, 3, 5, 5), lock("b", 2, 4, 5, 6)}, Exclusion},
		"a token falls":            {History{lock("a", 2, 1, 2, 3), lock("b", 1, 4, 5, 6)}, TokensRise},
		"a claim vanishes":         {History{removed}, OwnerOnly},
		"deleted from outside":     {History{removed, {Kind: Delete, Name: "r", Token: 1}}, ""},
		"permits fit":              {History{share(2, 3, 1, 9), share(1, 3, 2, 3), share(1, 3, 4, 9)}, ""},
		"permits exceeded":         {History{share(2, 3, 1, 9), share(1, 3, 2, 5), share(1, 3, 4, 9)}, Exclusion},
		"readers share":            {History{share(1, 0, 1, 9), share(1, 0, 2, 9)}, ""},
		"a reader joins a writer":  {History{share(1, 1, 1, 9), share(1, 0, 2, 9)}, Exclusion},
		"swaps in a chain":         {History{swap(0, 1, 1, 2, ""), swap(1, 2, 3, 4, Refused), swap(1, 3, 5, 6, ""), swap(1, 4, 7, 8, Done)}, ""},
		"a lost update":            {History{swap(0, 1, 1, 9, Done), swap(0, 2, 3, 4, Done)}, Linearizable},
		"a refused write lands":    {History{swap(0, 1, 1, 2, Refused), swap(1, 2, 3, 4, Done)}, Linearizable},
		"a failed call may count":  {History{call(CountDown, 1, 2, ""), counted(0, 3, 4), counted(1, 5, 6)}, ""},
		"a call counts twice":      {History{call(CountDown, 1, 2, Done), counted(2, 3, 4)}, LatchCounts},
		"a call does not count":    {History{call(CountDown, 1, 2, Done), counted(0, 3, 4)}, LatchCounts},
		"a latch opens early":      {History{call(CountDown, 1, 2, Done), counted(LatchCount, 3, 4)}, LatchCounts},
		"a failed run is repeated": {History{call(OnceCall, 1, 3, ""), call(OnceRun, 2, 2, ""), call(OnceCall, 4, 6, Done), call(OnceRun, 5, 5, "")}, ""},
		"a run is repeated":        {History{call(OnceCall, 1, 3, Done), call(OnceRun, 2, 2, ""), call(OnceRun, 5, 5, "")}, RunsOnce},
		"a run has expired":        {History{call(OnceCall, 1, 3, Done), call(OnceRun, 2, 2, ""), call(OnceRun, expired, expired, "")}, ""},
		"a run is skipped":         {History{call(OnceCall, 1, 3, Done)}, RunsOnce},
		"an overdue call":          {History{call(Overdue, 1, 9, "")}, OnTime},
		"an unexpected error":      {History{call(Surprise, 1, 1, "")}, KnownErrors},
	})
}

// checkCase is a history, and the one rule that it breaks, if any.
type checkCase struct {
	history History
	broken  Rule
}

func checkCases(t *testing.T, cases map[string]checkCase) {
	t.Helper()
	for name, c := range cases {
		var got, want []Rule
		for _, v := range c.history.Check() {
			got = append(got, v.Rule)
		}
		if c.broken != "" {
			want = append(want, c.broken)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
