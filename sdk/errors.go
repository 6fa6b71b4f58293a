package sdk

import (
	"errors"
	"fmt"
)

// Every error of this package matches one of these with [errors.Is], and its message names the
// operation and the resource.
var (
	// ErrInvalidKey means that a name is empty, blank, not UTF-8 or too long, or that a key
	// function panicked.
	ErrInvalidKey = errors.New("invalid name")
	// ErrInvalidArgument means that some other argument or option is wrong.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrTimeout means that others kept the resource for the whole wait.
	ErrTimeout = errors.New("timed out")
	// ErrUnreadable comes with ErrTimeout when the queue is blocked by a record that is no claim. That
	// may last until an operator removes it, so TryDo returns it as an error, and not as a busy lock.
	ErrUnreadable = errors.New("blocked by a record that cannot be read")
	// ErrUnavailable means that the store cannot be reached, refuses or is full. It wraps the cause.
	ErrUnavailable = errors.New("store unavailable")
	// ErrOverloaded means that this client had more calls at once than the store could answer in
	// time, and turned this one away. It comes with ErrUnavailable, or with ErrInterrupted.
	ErrOverloaded = errors.New("the client is overloaded: it has more calls at once than the store can answer in time")
	// ErrLost means that a hold was lost; a [*Loss] in the error says why. The work may have run.
	ErrLost = errors.New("hold lost")
	// ErrInterrupted means that the context ended during a wait. The error also matches the
	// context's, and ErrTimeout if a deadline passed behind a holder.
	ErrInterrupted = errors.New("interrupted")
	// ErrAsyncReturn means that [Guard] wraps a function that returns a channel or an iterator.
	ErrAsyncReturn = errors.New("the result would outlive the lock")
	// ErrReleased means that the hold has been released.
	ErrReleased = errors.New("hold released")
	// ErrClosed means that the client is closed or shutting down.
	ErrClosed = errors.New("client closed")
	// ErrUpgrade means that a write lock was asked for under a read hold.
	ErrUpgrade = errors.New("a read hold cannot become a write hold")
	// ErrNoLatch means that there is no latch of that name to join.
	ErrNoLatch = errors.New("no such latch")
	// ErrLatchExpired means that the latch expired or was deleted.
	ErrLatchExpired = errors.New("latch expired or deleted")
	// ErrLatchFailed means that someone called [Latch.Fail]. The message has the cause's text.
	ErrLatchFailed = errors.New("latch failed")
)

// Code returns the numeric code of an error of this package, or 0 if it has none.
func Code(err error) int {
	switch {
	case errors.Is(err, ErrLost):
		return 50360
	case errors.Is(err, ErrInterrupted):
		return 50361
	case errors.Is(err, ErrUnavailable):
		return 50360
	case errors.Is(err, ErrTimeout):
		return 40960
	case errors.Is(err, ErrInvalidKey):
		return 40060
	case errors.Is(err, ErrAsyncReturn):
		return 50060
	}
	return 0
}

// Loss says why a hold was lost. It matches [ErrLost]; find it with [errors.As].
type Loss struct {
	Reason LossReason
	detail string
}

// LossReason is one of a few fixed words, fit for a metric's label.
type LossReason string

// The reasons for a loss.
const (
	LossUnrenewed LossReason = "unrenewed" // no renewal succeeded before the deadline
	LossRevoked   LossReason = "revoked"   // the store no longer has the lease
	LossRemoved   LossReason = "removed"   // the store no longer has the claim
	LossEvicted   LossReason = "evicted"   // an operator asked for it
	LossMaxHold   LossReason = "max_hold"  // it was held for as long as it may be
	LossClosed    LossReason = "closed"    // the client closed before it was released
)

func (l *Loss) Error() string { return ErrLost.Error() + ": " + orZero(l).detail }

func (l *Loss) Unwrap() error { return ErrLost }

// opError puts the operation and its subject in front of an error. It formats nothing until
// asked, as a lost lease makes one for each of its holds before any holder can be told.
type opError struct {
	op      string
	subject fmt.Stringer
	err     error
}

func (e *opError) Error() string { return fmt.Sprintf("coco: %s %s: %v", e.op, e.subject, e.err) }

func (e *opError) Unwrap() error { return e.err }

// label is a subject that is no resource.
type label string

func (l label) String() string { return string(l) }

func invalid(problem string) error { return fmt.Errorf("%w: %s", ErrInvalidArgument, problem) }

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

var (
	errNilContext  = invalid("the context is nil")
	errNilFunction = invalid("the function is nil")
)
