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

// errWaitOver is how block says that its time is up.
var errWaitOver = errors.New("the wait is over")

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
	mu := &k.client.mu
	for failures := 0; ; failures++ {
		timeout := min(attemptTimeout(failures), k.timeLeft())
		if timeout <= 0 {
			return unavailable(cmp.Or(k.failure, errors.New("it answered too slowly")))
		}
		ctx := newAttemptContext(k.ctx, timeout)
		mu.Lock()
		err := k.stopped()
		k.attempt = ctx
		mu.Unlock()
		if err != nil {
			ctx.cancel()
			return err
		}
		err = attempt(ctx)
		ctx.cancel()
		if answered(err) {
			k.failure = nil
			return err
		}
		if err := k.failed(op, err, failures); err != nil {
			return err
		}
	}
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
	k.failure = err
	k.client.report.storeFailed(op, err)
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
