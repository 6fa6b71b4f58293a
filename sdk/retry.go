package sdk

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/coco/coco/sdk/store"
)

// attemptTimeout starts short, so that one silent server does not use up a call's time, and
// grows, so that a slow store is still heard.
func attemptTimeout(failures int) time.Duration { return 2 * time.Second << min(failures, 3) }

// backoff stays short, because claims must go promptly once the store answers again.
func backoff(failures int) time.Duration {
	most := 20 * time.Millisecond << min(failures, 4)
	return most/2 + rand.N(most/2)
}

// answered reports whether the store gave a result, be it "no".
func answered(err error) bool {
	return err == nil ||
		errors.Is(err, store.ErrNoLease) || errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrNoLatch)
}

// persist repeats a background store call until the store answers or refuses, or ctx ends.
func (c *Client) persist(ctx context.Context, op string, attempt func(context.Context) error) error {
	return c.persistAllowing(ctx, op, 0, attempt)
}

// persistAllowing is persist for a call that needs extra time in each attempt.
func (c *Client) persistAllowing(ctx context.Context, op string, extra time.Duration, attempt func(context.Context) error) error {
	for failures := 0; ; failures++ {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout(failures)+extra)
		err := attempt(attemptCtx)
		cancel()
		if answered(err) || ctx.Err() != nil {
			return err
		}
		// Closing a lease cuts short the calls on it, and that is no failure of the store.
		if !c.hasStopped() {
			c.report.later(func() { c.report.storeFailed(op, err) })
		}
		if errors.Is(err, store.ErrRefused) || !sleep(ctx, backoff(failures)) {
			return err
		}
	}
}

// keepWatching repeats a watch until the store answers or refuses, or ctx ends. A watch that
// breaks once is routine, so only one that then cannot be reopened is reported.
func (c *Client) keepWatching(ctx context.Context, watch func(context.Context) error) error {
	const healthyAfter = 10 * time.Second
	for failures := 0; ; failures++ {
		began := time.Now()
		err := watch(ctx)
		if answered(err) || ctx.Err() != nil {
			return err
		}
		if time.Since(began) > healthyAfter {
			failures = 0
		}
		refused := errors.Is(err, store.ErrRefused)
		if failures > 0 || refused {
			c.report.later(func() { c.report.storeFailed("watch", err) })
		}
		if refused || !sleep(ctx, backoff(failures)) {
			return err
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
