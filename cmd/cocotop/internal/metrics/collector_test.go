package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/coco/coco/internal/watch/watchtest"
)

func TestCollector(t *testing.T) {
	s := watchtest.New()
	left, right := s.Ask("pod-a", watchtest.Lock("nightly-1")), s.Ask("pod-b", watchtest.Lock("order:7"))
	s.Ask("pod-a", right.Resource, watchtest.Under(left))
	s.Pass(time.Minute)
	s.Ask("pod-b", left.Resource, watchtest.Under(right))
	s.Lose("pod-c", s.Ask("pod-c", watchtest.Lock("nightly-2")))
	s.Pass(time.Second)
	var groups Groups
	if groups.Set("nightly=nightly-?") != nil || groups.Set("no pattern") == nil {
		t.Fatal("a group is misread")
	}
	collector := NewCollector(s.Take, groups)
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	var names []string
	for _, name := range []string{"oldest_wait_seconds", "lost_holds", "deadlocks", "lease_losses_total", "holders"} {
		names = append(names, "coco_cluster_"+name)
	}
	text, err := testutil.CollectAndFormat(collector, expfmt.TypeTextPlain, names...)
	for _, line := range []string{
		`oldest_wait_seconds{group="nightly",kind="lock"} 1`, `oldest_wait_seconds{group="other",kind="lock"} 61`,
		`lost_holds{group="nightly",kind="lock"} 1`, `holders{group="nightly",kind="once"} 0`, "deadlocks 1", "lease_losses_total 1",
	} {
		if !strings.Contains(string(text), "coco_cluster_"+line+"\n") {
			t.Errorf("there is no %s in\n%s%v", line, text, err)
		}
	}
}
