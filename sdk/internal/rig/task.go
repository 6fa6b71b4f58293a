package rig

import (
	"context"
	"errors"
	"time"
)

// ErrNoReturn is the result of a task that ended in runtime.Goexit.
var ErrNoReturn = errors.New("the task did not return")

// Task is a call that runs in the background.
type Task struct {
	// Cancel ends the task's context.
	Cancel context.CancelFunc

	rig  *Rig
	done chan struct{}
	err  error
	end  time.Time
}

// Go starts f, which must return when its context ends.
func (r *Rig) Go(f func(context.Context) error) *Task {
	ctx, cancel := context.WithCancel(r.Ctx)
	task := &Task{Cancel: cancel, rig: r, done: make(chan struct{}), err: ErrNoReturn}
	r.tasks.Go(func() {
		defer close(task.done)
		task.err = f(ctx)
		task.end = time.Now()
	})
	return task
}

// Together runs n calls of f side by side, and checks that each succeeds.
func (r *Rig) Together(n int, f func(ctx context.Context, i int) error) {
	r.Helper()
	tasks := make([]*Task, n)
	for i := range tasks {
		tasks[i] = r.Go(func(ctx context.Context) error { return f(ctx, i) })
	}
	for _, task := range tasks {
		r.OK(task.Within(r.Limit))
	}
}

// Wait returns the result of a task that should end promptly.
func (t *Task) Wait() error {
	t.rig.Helper()
	return t.Within(0)
}

// Within returns the result of a task that should end in d.
func (t *Task) Within(d time.Duration) error {
	t.rig.Helper()
	Receive(t.rig, d, "a call to return", t.done)
	return t.err
}

// Ended is when the task returned. Wait for it first.
func (t *Task) Ended() time.Time { return t.end }

// Blocked checks that the task goes on waiting.
func (t *Task) Blocked() {
	t.rig.Helper()
	t.rig.Settle()
	select {
	case <-t.done:
		t.rig.Fatalf("a call that should still be waiting returned %v", t.err)
	default:
	}
}

// Work is a call that runs a function under a hold, and stays in it until told to finish.
type Work struct {
	*Task
	entered chan struct{}
	finish  chan error
	ctx     context.Context
	start   time.Time
}

// Work starts do.
func (r *Rig) Work(do Do) *Work {
	w := &Work{entered: make(chan struct{}), finish: make(chan error, 1)}
	w.Task = r.Go(func(ctx context.Context) error {
		return do(ctx, func(ctx context.Context) error {
			w.ctx, w.start = ctx, time.Now()
			close(w.entered)
			select {
			case err := <-w.finish:
				return err
			case <-r.Ctx.Done():
				return r.Ctx.Err()
			}
		})
	})
	return w
}

// Entered waits for a function that should begin in d, and returns its context.
func (w *Work) Entered(d time.Duration) context.Context {
	w.rig.Helper()
	select {
	case <-w.entered:
	case <-w.done:
		w.rig.True(w.ctx != nil, "the call returned %v and never ran its function", w.err)
	case <-time.After(d + w.rig.Slack):
		w.rig.Fatal("waited in vain for a function to be run")
	}
	return w.ctx
}

// Began is when the function was entered.
func (w *Work) Began() time.Time { return w.start }

// KeptOut checks that the call goes on waiting and has not run its function.
func (w *Work) KeptOut() {
	w.rig.Helper()
	w.Blocked()
	select {
	case <-w.entered:
		w.rig.Fatal("a function ran that should have been kept out")
	default:
	}
}

// Finish makes the function return err, and gives the result of the call.
func (w *Work) Finish(err error) error {
	w.rig.Helper()
	w.Entered(0)
	w.finish <- err
	return w.Within(Bound)
}
