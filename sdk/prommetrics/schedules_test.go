package prommetrics_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/prommetrics"
)

func TestScheduledRunsAreCountedByOutcome(t *testing.T) {
	observed(t, func(b *bench) {
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		results := []error{errors.New("disk full"), nil, nil, context.Canceled}
		b.ok(b.Schedule("nightly-report", sdk.Every(time.Minute)).Run(ctx, func(context.Context, time.Time) (err error) {
			time.Sleep(time.Second)
			if err, results = results[0], results[1:]; len(results) == 0 {
				stop()
			}
			return err
		}))
		series := b.series()
		for outcome, want := range map[string]float64{"failed": 1, "succeeded": 2, "cancelled": 1, "lost": 0, "missed": 0} {
			if got := series["schedule_runs_total nightly "+outcome]; got == nil || got.GetCounter().GetValue() != want {
				t.Errorf("%s: got %v, want %v", outcome, got, want)
			}
		}
		if got := series["schedule_run_seconds nightly"].GetHistogram().GetSampleSum(); got != 4 {
			t.Errorf("the runs took %v s, want 4", got)
		}
	}, prommetrics.WithGroup("nightly", "nightly-"))
}
