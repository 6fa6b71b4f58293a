//go:build long

package e2e

import (
	"testing"

	"github.com/coco/coco/e2e/internal/history"
)

// noFault is for a mechanism that is needed even when nothing goes wrong in the store.
var noFault = fault{"nothing", func(s strike) error { return s.lasting(func() {}) }}

func TestTheCheckersCatchABrokenFleet(t *testing.T) {
	kill, ticks := fault{"kill -9", killPod}, "sdk/internal/ticks/ticks.go"
	lateDeadline := mutants["deadline from the reply"]
	lateDeadline.rules = []history.Rule{history.LeavesLast}
	catchAll(t, map[string]mutant{
		"a member's deadline from the reply": lateDeadline,
		"partitions that do not exclude": {
			"sdk/partitionswork.go", `number), 1, ""`, `number), 2, ""`, kill, []history.Rule{history.Exclusion},
		},
		"no catching up": {ticks, "missed := !p.isOwed(s, now)", "missed := true", kill, []history.Rule{history.EveryTick}},
		"attempts not counted": {
			ticks, "Attempts: s.Current.Attempts + 1,", "Attempts: 1,", noFault, []history.Rule{history.TickLimit},
		},
		"a success left current": {
			ticks, "s.LastSuccess = s.Current\n\t\treturn settle(s)", "s.LastSuccess = s.Current", noFault, []history.Rule{history.TickOnce},
		},
	})
}
