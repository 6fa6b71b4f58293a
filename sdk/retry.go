package sdk

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

var (
	// attemptTimeout starts short, so that one silent server does not use up a call's time, and
	// grows, so that a slow store is still heard.
	attemptTimeout = retry.Backoff{First: 2 * time.Second, Longest: 16 * time.Second}
	// The pauses stay short, because claims must go promptly once the store answers again.
	callRetries  = retry.Policy{Pause: retry.Backoff{First: 20 * time.Millisecond, Longest: 320 * time.Millisecond}}
	watchRetries = retry.Policy{Pause: callRetries.Pause, HealthyAfter: 10 * time.Second}
)

// answered reports whether the store gave a result, even if that is "no".
func answered(err error) bool {
	return err == nil ||
		errors.Is(err, store.ErrNoLease) || errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrNoLatch)
}

// within makes one request with a time-out.
func within(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return request(ctx)
}

// firstAttempts hands out the contexts of first attempts that nothing but their time-out ends. Those that begin within
// a few milliseconds get the same one, because a context with a timer is a good part of what a cycle costs.
type firstAttempts struct{ latest atomic.Pointer[sharedContext] }

type sharedContext struct {
	context.Context
	// cancel is never called, as other attempts may be using the context. Its timer ends it.
	cancel context.CancelFunc
	made   time.Time
}

func (f *firstAttempts) context() context.Context {
	shared, now := f.latest.Load(), time.Now()
	if shared == nil || now.Sub(shared.made) > attemptTimeout.First/200 {
		shared = &sharedContext{made: now}
		shared.Context, shared.cancel = context.WithDeadline(context.Background(), now.Add(attemptTimeout.First))
		f.latest.Store(shared)
	}
	return shared.Context
}

// persist repeats a background request until the store answers or refuses, or ctx ends. Each attempt
// gets extra time on top of the usual.
func (c *Client) persist(ctx context.Context, op string, extra time.Duration, request func(context.Context) error) (err error) {
	for failures := range callRetries.Attempts(ctx) {
		if err = within(ctx, attemptTimeout.After(failures)+extra, request); answered(err) || ctx.Err() != nil {
			break
		}
		if c.reportFailure(op, err); errors.Is(err, store.ErrRefused) {
			break
		}
	}
	return err
}

// keepWatching repeats a watch until the store answers or refuses, or ctx ends. A watch that
// breaks once is routine, so only one that then cannot be reopened is reported.
func (c *Client) keepWatching(ctx context.Context, watch func(context.Context) error) (err error) {
	for failures := range watchRetries.Attempts(ctx) {
		began := time.Now()
		if err = watch(ctx); answered(err) || ctx.Err() != nil {
			break
		}
		refused := errors.Is(err, store.ErrRefused)
		if refused || failures > 0 && time.Since(began) <= watchRetries.HealthyAfter {
			c.reportFailure("watch", err)
		}
		if refused {
			break
		}
	}
	return err
}

// reportFailure is for background work. Close cuts that short, which is no failure of the store.
func (c *Client) reportFailure(op string, err error) {
	if c.renewing.Err() == nil {
		c.report.later(func() { c.report.storeFailed(op, err) })
	}
}
