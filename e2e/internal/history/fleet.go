package history

import (
	"fmt"
	"maps"
	"slices"
)

// GroupName is the name of the pods' group.
const GroupName = "group"

// PartitionCount is the count that all pods end up with. Four pods cannot have equal shares of it.
const PartitionCount = 7

// PartitionName is the name of the holds on a partition.
func PartitionName(i int) string { return fmt.Sprint("partition-", i) }

// checkGroup finds the members that were still at work when an observer saw them gone. A sighting may be old, so it
// shows that only of a member which the observer has seen before, or which joined before one that it sees. An empty
// sighting shows nothing, as an observer that is out of touch gets one too.
func checkGroup(h History, x excuses) (found []Violation) {
	var present History
	newest := map[string]int64{}
	for _, e := range h.where(func(e Event) bool { return e.Name == GroupName }) {
		if e.Kind == Hold && !x.takenAway(e) {
			present = append(present, e)
		}
		if len(e.Members) == 0 {
			continue
		}
		newest[e.Pod] = max(newest[e.Pod], slices.Max(slices.Collect(maps.Keys(e.Members))))
		present = present.where(func(member Event) bool { return x.atWork(member, e.Start) })
		for _, member := range present {
			_, listed := e.Members[member.Token]
			// A store that forgets has lost the claim before its holder can know.
			if !listed && member.Token <= newest[e.Pod] && !x.forgot(member.Asked, e.Start) {
				found = append(found, Violation{LeavesLast, History{member, e}})
			}
		}
	}
	return found
}

// fleet is the present state of the live pods. It leaves out those of the released version, which serve no partitions.
type fleet struct {
	// counts and sightings have each pod's latest.
	counts    map[string]int
	sightings map[string]map[int64]string
	// holds are those that have not ended, by name.
	holds map[string]History
}

func (h History) fleet(live []string) fleet {
	h = h.where(func(e Event) bool { return slices.Contains(live, e.Pod) && (e.Kind != Hold || e.End == 0) })
	f := fleet{map[string]int{}, map[string]map[int64]string{}, h.Of(Hold).byName()}
	for _, e := range h.Of(Serving) {
		f.counts[e.Pod] = e.Limit
	}
	for _, e := range h.Of(Sighting) {
		f.sightings[e.Pod] = e.Members
	}
	return f
}

// Unsettled says what is amiss at the end of h, unless every partition has one owner among the live pods, and each
// of those sees exactly them in the group.
func (h History) Unsettled(live []string) (problems []string) {
	f, members, count := h.fleet(live), map[int64]string{}, 0
	for _, e := range f.holds[GroupName] {
		members[e.Token] = e.Pod
	}
	if got, want := slices.Sorted(maps.Values(members)), slices.Sorted(maps.Keys(f.counts)); !slices.Equal(got, want) {
		problems = append(problems, fmt.Sprintf("the members are %v, and not %v", got, want))
	}
	for pod, own := range f.counts {
		if count = max(count, own); !maps.Equal(f.sightings[pod], members) {
			problems = append(problems, fmt.Sprintf("%s sees the members %v, and not %v", pod, f.sightings[pod], members))
		}
	}
	for i := range count {
		if owners := len(f.holds[PartitionName(i)]); owners != 1 {
			problems = append(problems, fmt.Sprintf("partition %d has %d owners", i, owners))
		}
	}
	return problems
}

// Unbalanced says what is amiss at the end of h, unless the live pods all have PartitionCount, work on no partition
// beyond it, and have shares that differ by one at most.
func (h History) Unbalanced(live []string) (problems []string) {
	f, shares := h.fleet(live), map[string]int{}
	for name, holds := range f.holds {
		var i int
		if _, err := fmt.Sscanf(name, "partition-%d", &i); err != nil {
			continue
		}
		for _, e := range holds {
			if shares[e.Pod]++; i >= PartitionCount {
				problems = append(problems, fmt.Sprintf("%s still has partition %d", e.Pod, i))
			}
		}
	}
	for pod, count := range f.counts {
		least := PartitionCount / len(f.counts)
		if count != PartitionCount || shares[pod] < least || shares[pod] > least+1 {
			problems = append(problems, fmt.Sprintf("%s has %d of %d partitions", pod, shares[pod], count))
		}
	}
	return problems
}
