package history

import (
	"slices"
	"testing"
)

func member(pod string, token int64, believed, end Time) Event {
	e := lock(pod, token, 1, believed, end)
	e.Name, e.Limit = GroupName, 0
	return e
}

// sees gives the members a, b and c the tokens 1, 2 and 3.
func sees(pod string, at Time, members string) Event {
	e := Event{Kind: Sighting, Pod: pod, Name: GroupName, Start: at, End: at, Members: map[int64]string{}}
	for _, name := range members {
		e.Members[int64(name-'a'+1)] = string(name)
	}
	return e
}

func TestCheckGroup(t *testing.T) {
	a, c := member("a", 1, 3, 6), member("c", 3, 3, 6)
	checkCases(t, map[string]checkCase{
		"seen to leave afterwards":     {History{a, sees("b", 2, "ab"), sees("b", 7, "b")}, ""},
		"seen to leave first":          {History{a, sees("b", 5, "b")}, LeavesLast},
		"the newest seen to leave":     {History{c, sees("b", 2, "bc"), sees("b", 5, "b")}, LeavesLast},
		"not yet seen to join":         {History{c, sees("a", 2, "bc"), sees("b", 5, "b")}, ""},
		"an observer out of touch":     {History{a, sees("b", 2, "ab"), sees("b", 5, "")}, ""},
		"told late while paused":       {History{a, call(Pause, 4, 6, ""), sees("b", 5, "b")}, ""},
		"still believing, when paused": {History{a, call(Pause, 1, 6, ""), sees("b", 2, "b")}, LeavesLast},
		"revoked from outside":         {History{a, call(Revoke, 2, 3, ""), sees("b", 5, "b")}, ""},
		"the store forgot":             {History{a, call(Amnesia, 2, 3, ""), sees("b", 5, "b")}, ""},
	})
}

// fleetOf has the pods a and b in the group. Each letter of owners is the pod that has the next partition.
func fleetOf(owners string) History {
	h := History{
		{Kind: Serving, Pod: "a", Limit: PartitionCount}, {Kind: Serving, Pod: "b", Limit: PartitionCount},
		member("a", 1, 1, 0), member("b", 2, 1, 0), sees("a", 2, "ab"), sees("b", 2, "ab"),
	}
	for i, pod := range owners {
		h = append(h, Event{Kind: Hold, Pod: string(pod), Name: PartitionName(i)})
	}
	return h
}

func TestWhatAHealedFleetMustShow(t *testing.T) {
	even := slices.Clip(fleetOf("abababa"))
	higher := Event{Kind: Serving, Pod: "b", Limit: PartitionCount + 1}
	for name, c := range map[string]struct {
		history           History
		settled, balanced bool
	}{
		"even shares":              {even, true, true},
		"uneven shares":            {fleetOf("aaaaabb"), true, false},
		"no owner":                 {fleetOf("ababab"), false, true},
		"a dead owner":             {fleetOf("abababc"), false, true},
		"two owners":               {append(even, Event{Kind: Hold, Pod: "b", Name: PartitionName(0)}), false, true},
		"a former owner":           {append(even, Event{Kind: Hold, Pod: "b", Name: PartitionName(0), End: 1}), true, true},
		"a deploy in progress":     {append(fleetOf("abababab"), higher), true, false},
		"no owner of a new one":    {append(even, higher), false, false},
		"an owner beyond the last": {fleetOf("abababab"), true, false},
		"a dead member is listed":  {append(even, sees("a", 3, "abc")), false, true},
		"a member is not listed":   {append(even, sees("a", 3, "a")), false, true},
		"a pod is no member":       {append(slices.Delete(fleetOf("abababa"), 3, 4), sees("a", 3, "a"), sees("b", 3, "a")), false, true},
	} {
		live := []string{"a", "b"}
		if problems := c.history.Unsettled(live); (problems == nil) != c.settled {
			t.Errorf("%s: Unsettled returned %q", name, problems)
		}
		if problems := c.history.Unbalanced(live); (problems == nil) != c.balanced {
			t.Errorf("%s: Unbalanced returned %q", name, problems)
		}
	}
}
