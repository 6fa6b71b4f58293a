// Package throttle limits how many of the users' calls are in the store at once. The others wait in
// line, where they cost the store nothing, and are turned away if their time runs out there. Without
// it, a large burst would make every call slow enough to time out, and none would complete.
package throttle

import (
	"context"
	"sync"
	"time"

	"github.com/coco/coco/internal/list"
)

const (
	// slowAnswer is the time above which an answer means that too many calls are in the store.
	slowAnswer = 400 * time.Millisecond
	// busyMemory is how long an answer under load shows that the store is busy, and not down.
	busyMemory = time.Second
	// lateTimer is the delay of a timer that shows this process to have more work than it can run.
	lateTimer = 100 * time.Millisecond
)

// Throttle is safe for concurrent use.
type Throttle struct {
	floor, ceiling int

	mu sync.Mutex
	// limit falls towards floor while answers are slow, and rises towards ceiling while they are not.
	limit, inUse int
	// line has a channel for each call that waits, which is closed when the call's turn comes.
	line list.List[chan struct{}]
	// busyAt is when the store last answered with at least floor calls in it, after answerTime, or
	// when this process was last too busy to hear whether it had.
	busyAt     time.Time
	answerTime time.Duration
}

// New returns a throttle whose limit moves between floor and ceiling.
func New(floor, ceiling int) *Throttle {
	return &Throttle{floor: floor, ceiling: ceiling, limit: ceiling}
}

// Enter waits until one request may be sent, after which the caller must call Leave. It reports false
// if ctx ends or lastCall passes first; a zero lastCall never does. An urgent call goes to the front.
func (t *Throttle) Enter(ctx context.Context, lastCall time.Time, urgent bool) bool {
	t.mu.Lock()
	if t.inUse < t.limit && t.line.Len() == 0 {
		t.inUse++
		t.mu.Unlock()
		return true
	}
	turn, join := make(chan struct{}), t.line.PushBack
	if urgent {
		join = t.line.PushFront
	}
	place := join(turn)
	// A request that is sent too late to be answered costs the store a write and its removal.
	if deadline, limited := ctx.Deadline(); limited && t.overloadedLocked() {
		if deadline = deadline.Add(-2 * t.answerTime); lastCall.IsZero() || deadline.Before(lastCall) {
			lastCall = deadline
		}
	}
	t.mu.Unlock()

	var timeUp <-chan time.Time
	if !lastCall.IsZero() {
		timeUp = time.After(time.Until(lastCall))
	}
	select {
	case <-turn:
	case <-timeUp:
	case <-ctx.Done():
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-turn:
		return true
	default:
		t.line.Remove(place)
		t.noteLatenessLocked(lastCall)
		return false
	}
}

// Leave ends a request. Deadline is zero unless the request ran out of time, and is then when it did.
func (t *Throttle) Leave(took time.Duration, answered bool, deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteLatenessLocked(deadline)
	crowded, late := t.inUse >= t.floor, !deadline.IsZero()
	if answered && crowded {
		t.busyAt, t.answerTime = time.Now(), took
	}
	switch {
	case answered && took < slowAnswer:
		t.limit = min(t.limit+1, t.ceiling)
	case crowded && (answered || late && t.overloadedLocked()):
		t.limit = max(t.limit-1, t.floor)
	}
	for t.inUse--; t.inUse < t.limit && t.line.Len() > 0; t.inUse++ {
		close(t.line.Front().Value)
		t.line.Remove(t.line.Front())
	}
}

// noteLatenessLocked takes the time at which a call was due to wake, or zero. With so many goroutines that
// it wakes late, the store's answers are late in being heard too, and their absence shows no outage.
func (t *Throttle) noteLatenessLocked(due time.Time) {
	if !due.IsZero() && time.Since(due) > lateTimer && t.inUse >= t.floor {
		t.busyAt = time.Now()
	}
}

// Overloaded reports whether a call that runs out of time does so because of this client's other calls.
func (t *Throttle) Overloaded() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.overloadedLocked()
}

func (t *Throttle) overloadedLocked() bool { return time.Since(t.busyAt) < busyMemory }
