package prommetrics

import (
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

var _ sdk.ScheduleObserver = (*observer)(nil)

var runOutcomes = []store.RunOutcome{store.RunSucceeded, store.RunFailed, store.RunLost, store.RunCancelled, store.RunMissed}

func (o *observer) RunEnded(r store.Resource, outcome store.RunOutcome, took time.Duration) {
	_, group := o.labels(r)
	o.scheduledRuns.WithLabelValues(group, string(outcome)).Inc()
	if outcome != store.RunMissed {
		o.runTime.WithLabelValues(group).Observe(took.Seconds())
	}
}
