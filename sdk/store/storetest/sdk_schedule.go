package storetest

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// tick is the interval of the schedules in these cases.
const tick = 50 * time.Millisecond

// attempt is one call of a scheduled job, which returns what it is sent.
type attempt struct {
	ctx    context.Context
	pod    *rig.Pod
	due    time.Time
	result chan error
}

// scheduled starts Run on each pod in turn. Its jobs are sent to the channel, and wait to be given a result.
func (e *env) scheduled(pods ...*rig.Pod) <-chan attempt {
	e.Helper()
	attempts := make(chan attempt, len(pods))
	for i, pod := range pods {
		e.Go(func(ctx context.Context) error {
			return pod.Schedule("job", sdk.Every(tick)).Run(ctx, func(ctx context.Context, due time.Time) error {
				a := attempt{ctx, pod, due, make(chan error, 1)}
				attempts <- a
				select {
				case err := <-a.result:
					return err
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		})
		e.Queued(scheduleJob, i+1)
	}
	return attempts
}

func (e *env) nextAttempt(attempts <-chan attempt, in time.Duration) attempt {
	e.Helper()
	return rig.Receive(e.Rig, in+tick, "a scheduled job", attempts)
}

func (e *env) schedule() store.Schedule {
	e.Helper()
	record, err := e.schedules().ReadSchedule(e.Ctx, "job")
	e.OK(err)
	s, err := record.Decode()
	e.OK(err)
	return s
}

func (e *env) runIs(got store.ScheduleRun, a attempt, attempts int, outcome store.RunOutcome) {
	e.Helper()
	e.True(got.Due.Equal(a.due) && got.Owner == a.pod.Name && got.Attempts == attempts && got.Outcome == outcome,
		"the record has %+v, want attempt %d at %v by %s, %s", got, attempts, a.due, a.pod.Name, outcome)
}

var scheduleCases = []testCase{
	{name: "no tick runs twice while pods come and go", needs: keepsSchedules, run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		var inside atomic.Int64
		dues := make(chan time.Time, 100)
		e.Together(len(pods), func(ctx context.Context, i int) error {
			ctx, leave := context.WithCancel(ctx)
			defer leave()
			runs := 0
			return pods[i].Schedule("job", sdk.Every(tick)).Run(ctx, func(_ context.Context, due time.Time) error {
				if inside.Add(1) > 1 {
					e.Errorf("two jobs overlap at %v", due)
				}
				defer inside.Add(-1)
				time.Sleep(moment)
				dues <- due
				if runs++; runs == 2 {
					leave()
				}
				return nil
			})
		})
		rig.Equal(e.Rig, "runs", len(dues), 6)
		for last := <-dues; len(dues) > 0; {
			due := <-dues
			e.True(due.After(last), "the tick %v ran after %v", due, last)
			last = due
		}
		e.Queued(scheduleJob, 0)
	}},
	{name: "a failing tick goes round the pods until its attempts are spent", needs: keepsSchedules, run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod(), e.pod()}
		attempts := e.scheduled(pods...)
		var tries []attempt
		for i, pod := range pods[:3] {
			a := e.nextAttempt(attempts, 0)
			tries = append(tries, a)
			e.True(a.pod == pod && a.due.Equal(tries[0].due), "attempt %d is by %s at %v", i+1, a.pod.Name, a.due)
			e.runIs(e.schedule().Current, a, i+1, store.RunRunning)
			a.result <- errWork
		}
		e.True(e.nextAttempt(attempts, 0).due.After(tries[0].due), "the tick was tried a fourth time")
		failed := e.schedule().Runs[0]
		e.runIs(failed, tries[2], 3, store.RunFailed)
		rig.Equal(e.Rig, "the error", failed.Error, errWork.Error())
	}},
	{name: "a run that a shutdown cancels is taken over at no cost", needs: keepsSchedules, run: func(e *env) {
		attempts := e.scheduled(e.pod(), e.pod())
		first := e.nextAttempt(attempts, 0)
		e.OK(first.pod.Shutdown(e.Ctx))
		e.Is(context.Cause(first.ctx), sdk.ErrClosed)
		second := e.nextAttempt(attempts, 0)
		e.True(second.due.Equal(first.due), "the cancelled tick %v was followed by %v", first.due, second.due)
		e.runIs(e.schedule().Current, second, 1, store.RunRunning)
	}},
	{name: "a killed run costs an attempt", needs: keepsSchedules, sleeps: true, run: func(e *env) {
		successor := e.pod()
		attempts := e.scheduled(e.mortalPod(), successor)
		first := e.nextAttempt(attempts, 0)
		first.pod.Link.Cut()
		second := e.nextAttempt(attempts, mortal)
		e.Is(context.Cause(first.ctx), sdk.ErrLost)
		e.True(second.due.Equal(first.due), "the killed tick %v was followed by %v", first.due, second.due)
		e.runIs(e.schedule().Current, second, 2, store.RunRunning)
	}},
	{name: "a success survives failed, doubled and late writes", needs: keepsSchedules, run: func(e *env) {
		attempts := e.scheduled(e.pod())
		first := e.nextAttempt(attempts, 0)
		held, late := rig.Record(rig.Fail(rig.ErrInjected))
		first.pod.Link.Next(rig.WriteSchedule, held, rig.DropReply, rig.Twice)
		first.result <- nil
		second := e.nextAttempt(attempts, 0)
		e.OK((<-late)(e.Ctx))
		s := e.schedule()
		e.runIs(s.Current, second, 1, store.RunRunning)
		e.runIs(s.LastSuccess, first, 1, store.RunSucceeded)
		e.True(slices.Equal(s.Runs, []store.ScheduleRun{s.LastSuccess}), "the runs are %+v", s.Runs)
	}},
}
