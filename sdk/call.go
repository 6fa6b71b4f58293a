package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/coco/coco/sdk/internal/throttle"
	"github.com/coco/coco/sdk/store"
)

const (
	// callGrace is how long past its wait a call may go on talking to the store.
	callGrace = 4500 * time.Millisecond
	// lastAttempt is the least time that a call must have left to be worth sending after it was throttled.
	lastAttempt = 1500 * time.Millisecond
	// quickRetries ride out a blip, such as a change of leader, even when the wait is over.
	quickRetries = 2
)

var (
	errWaitOver  = errors.New("the wait is over")
	errSlowStore = errors.New("it answered too slowly")
)

// call is one user's call in progress: its time budget, and the means to end it. Other goroutines may
// only abort it.
type call struct {
	client *Client
	// user is the caller's context. Its child ctx also ends when the call is aborted or is over.
	user, ctx context.Context
	cancel    context.CancelCauseFunc
	// waitEnd is zero for a call that waits for ever.
	waitEnd time.Time
	// under is the newest live hold of this client that the caller's context carries, or zero.
	under store.ClaimRef
	// failure is the last store error, if the store has not answered since.
	failure error
	// behind says that the call has had to wait for others.
	behind bool
}

// abortError is the cause of a call's context when the client ended the call, and not the caller.
type abortError struct{ error }

// begin must be paired with end, unless it fails.
func (c *Client) begin(ctx context.Context, wait time.Duration) (*call, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	k := &call{client: c, user: ctx}
	k.ctx, k.cancel = context.WithCancelCause(ctx)
	if wait <= maxDuration {
		k.waitEnd = time.Now().Add(wait)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	under, err := c.checkPhaseLocked(ctx)
	if err = cmp.Or(err, k.stopped()); err != nil {
		k.cancel(nil)
		return nil, err
	}
	k.under, c.calls[k] = under, struct{}{}
	return k, nil
}

func (k *call) end() {
	k.cancel(nil)
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	delete(k.client.calls, k)
}

// ask makes a call that is one request to the store, with no wait.
func (c *Client) ask(ctx context.Context, op string, request func(context.Context) error) error {
	return c.askWithin(ctx, 0, op, request)
}

// askWithin is ask for a call that rides out an outage for the wait.
func (c *Client) askWithin(ctx context.Context, wait time.Duration, op string, request func(context.Context) error) error {
	k, err := c.begin(ctx, wait)
	if err != nil {
		return err
	}
	defer k.end()
	return k.try(op, c.callThrottle, request)
}

func (k *call) abort(cause error) { k.cancel(abortError{cause}) }

// stopped says why the call must return now, if it must.
func (k *call) stopped() error {
	// The caller's context ends a moment before its children do, so both are asked.
	if k.ctx.Err() == nil && k.user.Err() == nil {
		return nil
	}
	if abort, ok := errors.AsType[abortError](context.Cause(k.ctx)); ok {
		return abort.error
	}
	err := fmt.Errorf("%w: %w", ErrInterrupted, k.user.Err())
	// The cause is only quoted: if it is an outer hold's loss, this call still never ran.
	if cause := context.Cause(k.user); !errors.Is(err, cause) {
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

// wait blocks until done is closed, the call stops, or until passes (errWaitOver). A zero until never does.
func (k *call) wait(done <-chan struct{}, until time.Time) error {
	if !awaitClosed(k.ctx, done, until) {
		return cmp.Or(k.stopped(), errWaitOver)
	}
	return k.stopped()
}

// awaitClosed reports false if ctx ends or until passes before done is closed. A zero until never does.
func awaitClosed(ctx context.Context, done <-chan struct{}, until time.Time) bool {
	if isClosed(done) {
		return true
	}
	var timeUp <-chan time.Time
	if !until.IsZero() {
		timeUp = time.After(time.Until(until))
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-timeUp:
	}
	return isClosed(done)
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// timeLeft is how long the call may still talk to the store.
func (k *call) timeLeft() time.Duration {
	if k.waitEnd.IsZero() {
		return Forever
	}
	return time.Until(k.waitEnd) + callGrace
}

// try repeats a request until the store answers it, for as long as the call may. Its error is the
// store's answer, or one for the user.
func (k *call) try(op string, limit *throttle.Throttle, request func(context.Context) error) error {
	for failures := range callRetries.Attempts(k.ctx) {
		if err := k.awaitTurnToSend(limit); err != nil {
			return err
		}
		err := k.send(limit, min(attemptTimeout.After(failures), k.timeLeft()), request)
		if answered(err) {
			k.failure = nil
			return err
		}
		if k.stopped() != nil {
			break
		}
		if k.failure = err; !errors.Is(err, ErrOverloaded) {
			k.client.report.storeFailed(op, err)
		}
		if waitOver := k.timeLeft() <= callGrace; errors.Is(err, store.ErrRefused) || waitOver && failures >= quickRetries {
			return unavailable(err)
		}
	}
	return k.stopped()
}

// awaitTurnToSend returns nil once the call may send a request, and has a place in the throttle for it.
func (k *call) awaitTurnToSend(limit *throttle.Throttle) error {
	if err := k.stopped(); err != nil {
		return err
	}
	var lastCall time.Time
	if !k.waitEnd.IsZero() {
		lastCall = k.waitEnd.Add(callGrace - lastAttempt)
	}
	// A call under a hold is urgent, as others may be waiting for that hold.
	if k.timeLeft() > 0 && limit.Enter(k.ctx, lastCall, k.under != store.ClaimRef{}) {
		return nil
	}
	if k.failure = cmp.Or(k.failure, errSlowStore); limit.Overloaded() {
		k.noteOverload()
	}
	return cmp.Or(k.stopped(), unavailable(k.failure))
}

// send makes one request, and gives back the call's place in the throttle.
func (k *call) send(limit *throttle.Throttle, timeout time.Duration, request func(context.Context) error) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(k.ctx, timeout)
	defer cancel()
	err := k.stopped() // The call may have ended while it was in line.
	if err == nil {
		err = request(ctx)
	}
	var missed time.Time
	if !answered(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		missed, _ = ctx.Deadline()
	}
	if limit.Leave(time.Since(began), answered(err), missed); !missed.IsZero() && limit.Overloaded() {
		k.noteOverload()
		return ErrOverloaded
	}
	return err
}

func (k *call) noteOverload() {
	k.failure = ErrOverloaded
	k.client.report.warnEvery(failureLogInterval, "calls are being turned away", slog.String("error", ErrOverloaded.Error()))
}
