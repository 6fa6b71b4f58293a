package sdk

import (
	"context"
	"sync"
	"time"
)

// attemptContext is a context with a time-out that sets no timer until someone waits for it. A timer
// wakes the scheduler, which costs a tenth of a call to a store that is near.
type attemptContext struct {
	parent   context.Context
	deadline time.Time

	mu       sync.Mutex
	canceled bool
	// timed is nil until it is needed, and from then on gives every answer.
	timed context.Context
	stop  context.CancelFunc
}

func newAttemptContext(parent context.Context, timeout time.Duration) *attemptContext {
	return &attemptContext{parent: parent, deadline: time.Now().Add(timeout)}
}

// current starts the timer if asked to, or if the attempt is over.
func (a *attemptContext) current(start bool) context.Context {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timed == nil {
		if !start && !a.canceled && time.Until(a.deadline) > 0 {
			return a.parent
		}
		if a.timed, a.stop = context.WithDeadline(a.parent, a.deadline); a.canceled {
			a.stop()
		}
	}
	return a.timed
}

func (a *attemptContext) cancel() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.canceled = true; a.stop != nil {
		a.stop()
	}
}

func (a *attemptContext) Deadline() (time.Time, bool) {
	if earlier, ok := a.parent.Deadline(); ok && earlier.Before(a.deadline) {
		return earlier, true
	}
	return a.deadline, true
}

// String keeps a store that prints its context from reading the fields.
func (*attemptContext) String() string { return "coco.attempt" }

func (a *attemptContext) Done() <-chan struct{} { return a.current(true).Done() }
func (a *attemptContext) Err() error            { return a.current(false).Err() }
func (a *attemptContext) Value(key any) any     { return a.current(false).Value(key) }
