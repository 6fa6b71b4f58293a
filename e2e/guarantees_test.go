package e2e

import (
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
			for _, e := range h.verify().Of(history.Hold) {
				if e.Loss != "" {
					return
				}
			}
			t.Error("no hold was lost, so the faults cannot have struck")
		})
	}
}
