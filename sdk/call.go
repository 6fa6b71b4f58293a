package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// callGrace is how long past its wait a call may go on talking to the store.
	callGrace = 4500 * time.Millisecond
	// quickRetries ride out a blip, such as a change of leader, even when the wait is over.
	quickRetries = 2
)

// The operations that the throttles tell apart.
const (
	opGrant   = "grant"
	opEnqueue = "enqueue"
)

var (
	// errWaitOver is how block says that its time is up.
	errWaitOver  = errors.New("the wait is over")
	errSlowStore = errors.New("it answered too slowly")
)

// call is one user's call in progress: its time budget, and the means to wake or end it.
type call struct {
	client *Client
	ctx    context.Context
	// waitEnd is zero for a call that waits for ever.
	waitEnd time.Time
	// failure is the last store error, if the store has not answered since.
	failure error
	// behind says that the call has had to wait for others.
	behind bool

	// Guarded by client.mu.
	aborted error
	attempt *attemptContext
	wakeUp  chan struct{}
}

func (c *Client) begin(ctx context.Context, wait time.Duration) (*call, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	k := &call{client: c, ctx: ctx}
	if wait <= maxDuration {
		k.waitEnd = time.Now().Add(wait)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !k.allowed() {
		return nil, ErrClosed
	}
	if err := k.stopped(); err != nil {
		return nil, err
	}
	c.calls[k] = struct{}{}
	return k, nil
}

func (k *call) end() {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	delete(k.client.calls, k)
}

// once makes a call that is one store operation with no wait.
func (c *Client) once(ctx context.Context, op string, attempt func(context.Context) error) error {
	k, err := c.begin(ctx, 0)
	if err != nil {
		return err
	}
	defer k.end()
	return k.try(op, attempt)
}

// allowed, abort, wake, stopped and block need client.mu.

func (k *call) allowed() bool {
	c := k.client
	return c.phase == open || c.phase == draining && c.underWork(k.ctx)
}

func (k *call) abort(cause error) {
	k.aborted = cmp.Or(k.aborted, cause)
	if k.attempt != nil {
		k.attempt.cancel()
	}
	k.wake()
}

func (k *call) wake() {
	select {
	case k.wakeUp <- struct{}{}:
	default:
	}
}

// stopped says why the call must return now, if it must.
func (k *call) stopped() error {
	if k.aborted != nil || k.ctx.Err() == nil {
		return k.aborted
	}
	err := fmt.Errorf("%w: %w", ErrInterrupted, k.ctx.Err())
	// The cause is only quoted: if it is an outer hold's loss, this call still never ran.
	if cause := context.Cause(k.ctx); !errors.Is(err, cause) {
		err = fmt.Errorf("%w (%s)", err, cause.Error())
	}
	switch {
	case errors.Is(k.failure, ErrOverloaded):
		return fmt.Errorf("%w: %w", err, ErrOverloaded)
	case k.failure != nil:
		return fmt.Errorf("%w; the store had failed: %s", err, k.failure.Error())
	case k.behind && errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: %w behind others", err, ErrTimeout)
	}
	return err
}

// block gives up client.mu until done is true, the call stops, or until passes (errWaitOver).
// Whoever makes done true wakes the call. A zero until never passes.
func (k *call) block(until time.Time, done func() bool) error {
	var timeUp <-chan time.Time
	for {
		if err := k.stopped(); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if !until.IsZero() {
			left := time.Until(until)
			if left <= 0 {
				return errWaitOver
			}
			if timeUp == nil {
				timeUp = time.After(left)
			}
		}
		if k.wakeUp == nil {
			k.wakeUp = make(chan struct{}, 1)
		}
		k.client.mu.Unlock()
		select {
		case <-k.wakeUp:
		case <-k.ctx.Done():
		case <-timeUp:
		}
		k.client.mu.Lock()
	}
}

// timeLeft is how long the call may still talk to the store.
func (k *call) timeLeft() time.Duration {
	if k.waitEnd.IsZero() {
		return Forever
	}
	return time.Until(k.waitEnd) + callGrace
}

// try repeats a store call until it is answered, for as long as the call may. Its error is the
// store's answer, or one for the user.
func (k *call) try(op string, attempt func(context.Context) error) error {
	limit := k.client.throttles.of(op)
	for failures := 0; ; failures++ {
		ctx, err := k.beginAttempt(limit, failures)
		if err != nil {
			return err
		}
		began := time.Now()
		err = attempt(ctx)
		overloaded := k.endAttempt(limit, time.Since(began), err)
		if answered(err) {
			k.failure = nil
			return err
		}
		if overloaded {
			k.noteOverload()
			err = ErrOverloaded
		}
		if err := k.failed(op, err, failures); err != nil {
			return err
		}
	}
}

// beginAttempt waits for the throttle, if there is one, and returns the context for one request.
func (k *call) beginAttempt(limit *throttle, failures int) (context.Context, error) {
	if k.timeLeft() <= 0 {
		return nil, unavailable(cmp.Or(k.failure, errSlowStore))
	}
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	err := k.stopped()
	if err == nil && limit != nil {
		err = limit.enterLocked(k)
	}
	if err != nil {
		return nil, err
	}
	k.attempt = newAttemptContext(k.ctx, min(attemptTimeout(failures), k.timeLeft()))
	return k.attempt, nil
}

// endAttempt reports whether the request ran out of time because this client has too many.
func (k *call) endAttempt(limit *throttle, took time.Duration, err error) (overloaded bool) {
	late := !answered(err) && errors.Is(k.attempt.Err(), context.DeadlineExceeded)
	k.attempt.cancel()
	if limit == nil {
		return false
	}
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	limit.leaveLocked(took, answered(err), late)
	return late && limit.overloaded()
}

// failed pauses before the next attempt, or says why there is none.
func (k *call) failed(op string, err error, failures int) error {
	mu := &k.client.mu
	mu.Lock()
	stopped := k.stopped()
	mu.Unlock()
	if stopped != nil {
		return stopped
	}
	if k.failure = err; !errors.Is(err, ErrOverloaded) {
		k.client.report.storeFailed(op, err)
	}
	waitOver := !k.waitEnd.IsZero() && !time.Now().Before(k.waitEnd)
	if errors.Is(err, store.ErrRefused) || waitOver && failures >= quickRetries {
		return unavailable(err)
	}
	mu.Lock()
	defer mu.Unlock()
	err = k.block(time.Now().Add(min(backoff(failures), k.timeLeft())), func() bool { return false })
	if errors.Is(err, errWaitOver) {
		return nil
	}
	return err
}
