//go:build long

package e2e

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/coco/coco/e2e/internal/history"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long faults go on")

func TestSoak(t *testing.T) {
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, deploy(t), program(t, "pod", "e2e/internal/pod"))
			survivor, end := h.pods[0], time.Now().Add(*soakTime)
			go func() {
				for ; time.Now().Before(end); time.Sleep(*soakTime / 200) {
					survivor.Tell("stats")
				}
			}()
			h.inflictAll(func() bool { return time.Now().Before(end) })
			stats := h.verify().Of(history.Stats)
			checkFlat(t, "goroutines", stats, func(e history.Event) int64 { return e.Seen })
			checkFlat(t, "bytes of live heap", stats, func(e history.Event) int64 { return e.Value })
		})
	}
}

// checkFlat compares the median of the first quarter of the samples with that of the last.
func checkFlat(t *testing.T, what string, stats history.History, of func(history.Event) int64) {
	median := func(samples history.History) int64 {
		var values []int64
		for _, e := range samples {
			values = append(values, of(e))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	quarter := len(stats) / 4
	early, late := median(stats[:quarter]), median(stats[len(stats)-quarter:])
	t.Logf("%s in one pod: %d in the first quarter, %d in the last", what, early, late)
	if late > early*5/4 {
		t.Errorf("%s grew", what)
	}
}
