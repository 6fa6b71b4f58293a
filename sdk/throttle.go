package sdk

import (
	"container/list"
	"errors"
	"log/slog"
	"time"
)

const (
	// slowAnswer is the time above which an answer means that too many calls are in the store.
	slowAnswer = 400 * time.Millisecond
	// lastAttempt is the least time that a call must have left to be worth sending after a wait.
	lastAttempt = 1500 * time.Millisecond
	// busyMemory is how long an answer under load shows that the store is busy, and not down.
	busyMemory = time.Second
)

// throttle limits how many of the users' calls are in the store at once. The others wait in line,
// where they cost the store nothing, and are turned away if their time runs out there. Without it,
// a large burst would make every call slow enough to time out, and none would complete.
//
// Releases and renewals do not pass through it, so they never wait behind that line. It is guarded
// by client.mu.
type throttle struct {
	// limit falls towards floor while answers are slow, and rises towards ceiling while they are not.
	floor, limit, ceiling int
	inUse                 int
	// line holds *turn, oldest first, but with the calls that are made under a hold at the front.
	line list.List
	// busyAt is when the store last answered with at least floor calls in it, after answerTime.
	busyAt     time.Time
	answerTime time.Duration
}

type turn struct {
	call  *call
	given bool
}

// throttles are apart because stores batch new claims, and so take far more of them at once.
type throttles struct{ claims, others throttle }

func (all *throttles) init() {
	all.claims.floor, all.claims.limit, all.claims.ceiling = 1024, 16384, 16384
	all.others.floor, all.others.limit, all.others.ceiling = 128, 2048, 2048
}

// of returns nil for a grant, which all calls share.
func (all *throttles) of(op string) *throttle {
	switch op {
	case opGrant:
		return nil
	case opEnqueue:
		return &all.claims
	}
	return &all.others
}

// overloaded reports whether a call that runs out of time does so because of this client's other calls.
func (t *throttle) overloaded() bool { return t != nil && time.Since(t.busyAt) < busyMemory }

// enterLocked gives up client.mu until k may send one request. It must then call leaveLocked.
func (t *throttle) enterLocked(k *call) error {
	if t.inUse < t.limit && t.line.Len() == 0 {
		t.inUse++
		return nil
	}
	mine, join := &turn{call: k}, t.line.PushBack
	if k.client.innermostClaim(k.ctx) != nil {
		join = t.line.PushFront // Others may be waiting for the hold.
	}
	place := join(mine)
	err := k.block(t.lastCall(k), func() bool { return mine.given })
	switch {
	case err == nil:
		return nil
	case mine.given:
		t.inUse--
		t.admitLocked()
	default:
		t.line.Remove(place)
	}
	if t.overloaded() {
		k.noteOverload()
	} else if k.failure == nil {
		k.failure = errSlowStore
	}
	if errors.Is(err, errWaitOver) {
		return unavailable(k.failure)
	}
	return k.stopped()
}

// lastCall is when k must leave the line, or zero. A request that is sent too late to be answered
// costs the store a write and its removal.
func (t *throttle) lastCall(k *call) (at time.Time) {
	if !k.waitEnd.IsZero() {
		at = k.waitEnd.Add(callGrace - lastAttempt)
	}
	if deadline, limited := k.ctx.Deadline(); limited && t.overloaded() {
		if deadline = deadline.Add(-2 * t.answerTime); at.IsZero() || deadline.Before(at) {
			at = deadline
		}
	}
	return at
}

// leaveLocked ends a request that was answered, or that ran out of time, or neither.
func (t *throttle) leaveLocked(took time.Duration, answered, late bool) {
	crowded := t.inUse >= t.floor
	if answered && crowded {
		t.busyAt, t.answerTime = time.Now(), took
	}
	switch {
	case answered && took < slowAnswer:
		t.limit = min(t.limit+1, t.ceiling)
	case crowded && (answered || late && t.overloaded()):
		t.limit = max(t.limit-1, t.floor)
	}
	t.inUse--
	t.admitLocked()
}

func (t *throttle) admitLocked() {
	for t.inUse < t.limit && t.line.Len() > 0 {
		next := t.line.Remove(t.line.Front()).(*turn)
		next.given = true
		t.inUse++
		next.call.wake()
	}
}

func (k *call) noteOverload() {
	k.failure = ErrOverloaded
	if report := &k.client.report; report.due("overloaded") {
		report.later(func() {
			report.warn("calls are being turned away", slog.String("error", ErrOverloaded.Error()))
		})
	}
}
