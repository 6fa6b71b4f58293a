package sdk_test

import (
	"context"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var (
	scheduleJob = store.Resource{Kind: store.KindSchedule, Name: "job"}
	minutely    = sdk.Every(time.Minute)
)

type timetable func(time.Time) time.Time

func (t timetable) Next(after time.Time) time.Time { return t(after) }

// tickRun is one call of a job. Its times count from the start of the test, which is a midnight.
type tickRun struct {
	pod     string
	due, at time.Duration
}

// tickLog runs one schedule on several pods, and notes each call of its job.
type tickLog struct {
	*bench
	job  func(context.Context) error
	mu   sync.Mutex
	runs []tickRun
}

func (b *bench) tickLog(job func(context.Context) error) *tickLog {
	return &tickLog{bench: b, job: job}
}

func (l *tickLog) join(pod *rig.Pod, when sdk.Timetable, opts ...sdk.Option) *rig.Task {
	return l.joinWithClock(pod, time.Now, when, opts...)
}

func (l *tickLog) joinWithClock(pod *rig.Pod, now func() time.Time, when sdk.Timetable, opts ...sdk.Option) *rig.Task {
	defer synctest.Wait()
	return l.Go(func(ctx context.Context) error {
		return sdk.WithClock(pod.Schedule("job", when, opts...), now).Run(ctx, func(ctx context.Context, due time.Time) error {
			l.mu.Lock()
			l.runs = append(l.runs, tickRun{pod.Name, due.Sub(l.start), l.now()})
			l.mu.Unlock()
			return l.job(ctx)
		})
	})
}

// by checks the calls that have been made since the last check, at this time.
func (l *tickLog) by(d time.Duration, want ...tickRun) {
	l.Helper()
	l.at(d)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.True(slices.Equal(l.runs, want), "by %v: got the runs %v, want %v", d, l.runs, want)
	l.runs = nil
}

func (b *bench) schedule() store.Schedule {
	b.Helper()
	record, err := b.mem.ReadSchedule(b.Ctx, "job")
	b.OK(err)
	s, err := record.Decode()
	b.OK(err)
	return s
}

func (b *bench) stop(run *rig.Task) {
	b.Helper()
	run.Cancel()
	b.OK(run.Wait())
}

func taking(d time.Duration, err error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
