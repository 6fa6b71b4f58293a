package throttle_test

import (
	"testing"
	"time"

	"github.com/coco/coco/sdk/internal/throttle"
)

// In a burst that takes all of a process's CPU, no answer is heard for seconds. That must not look like an outage.
func TestACallThatWakesLateInACrowdShowsAnOverload(t *testing.T) {
	for name, c := range map[string]struct {
		inStore int
		late    time.Duration
		want    bool
	}{
		"late in a crowd":    {2, time.Second, true},
		"late alone":         {1, time.Second, false},
		"on time in a crowd": {2, -time.Minute, false},
	} {
		limit := throttle.New(2, 2)
		for range c.inStore {
			limit.Enter(t.Context(), time.Time{}, false)
		}
		limit.Leave(2*time.Second, false, time.Now().Add(-c.late))
		if got := limit.Overloaded(); got != c.want {
			t.Errorf("%s: overloaded is %v", name, got)
		}
	}
}
