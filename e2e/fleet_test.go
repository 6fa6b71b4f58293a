package e2e

import (
	"slices"
	"time"

	"github.com/coco/coco/e2e/internal/history"
)

// partitionCount gives every third process a higher count, as in a deploy that changes it.
func partitionCount(process int) int {
	if process%3 == 0 {
		return history.PartitionCount + 3
	}
	return history.PartitionCount
}

// awaitFleet waits for the group, the partitions and the schedule to recover. It then finishes the deploy, and waits
// for the shares to be even. The first wait is its own, since the deploy's new plan would mend a set that is stuck.
func (h *harness) awaitFleet() {
	healed := history.Now()
	var live []string
	for _, p := range h.pods {
		live = append(live, p.name)
	}
	await := func(when string, problemsOf func(history.History) []string) {
		var problems []string
		if !within(patience, func() bool {
			time.Sleep(100 * time.Millisecond)
			problems = problemsOf(h.record.Fleet())
			return problems == nil
		}) {
			h.t.Errorf("%s: %q", when, problems)
		}
	}
	await("after healing", func(all history.History) []string { return all.Unsettled(live) })
	for _, p := range h.pods {
		p.Tell("deploy")
	}
	await("after the deploy", func(all history.History) []string {
		return slices.Concat(all.Unsettled(live), all.Unbalanced(live), all.Stalled(healed))
	})
}
