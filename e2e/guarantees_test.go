package e2e

import (
	"slices"
	"testing"

	"github.com/coco/coco/e2e/internal/history"
)

var deployments = map[string]func(*testing.T) *deployment{
	"etcd":     func(t *testing.T) *deployment { return deployEtcd(t, 3) },
	"redis":    deployRedis,
	"sentinel": deploySentinel,
}

func TestGuaranteesHoldUnderEveryFault(t *testing.T) {
	t.Parallel()
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t, deploy(t), program(t, "pod-race", "e2e/internal/pod", "-race"))
			h.inflictAll(func() bool { return false })
			checkOccasions(t, h.verify())
		})
	}
}

// checkOccasions fails a run in which a checker had nothing to look at, or a fast path was never taken.
func checkOccasions(t *testing.T, all history.History) {
	shortcut := func(name string) func(history.Event) bool {
		return func(e history.Event) bool { return e.Kind == history.Shortcut && e.Name == name }
	}
	lost := func(job string) func(history.Event) bool {
		return func(e history.Event) bool { return jobOf(e) == job && e.Loss != "" }
	}
	for occasion, is := range map[string]func(history.Event) bool{
		"a lost lock":                lost("post"),
		"a lost membership":          lost(history.GroupName),
		"a lost partition":           lost("partition"),
		"a failed tick":              func(e history.Event) bool { return e.Kind == history.Tick && e.Outcome == history.Refused },
		"a recorded tick":            func(e history.Event) bool { return e.Kind == history.Recorded },
		"several names in one write": shortcut(history.SeveralNames),
		"a run's record and its release in one write": shortcut(history.FinishedRun),
	} {
		if !slices.ContainsFunc(all, is) {
			t.Errorf("the run never had %s", occasion)
		}
	}
}
