package sdk

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

// watcher is the part of a [store.Notifier] that polling can stand in for.
type watcher interface {
	WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error
	WatchLatch(ctx context.Context, l store.Latch, report func(store.Latch)) error
}

func (c *Client) notifier(pollInterval time.Duration) (w watcher, polls bool) {
	if notifier, ok := c.store.(store.Notifier); ok {
		return notifier, false
	}
	return poller{c.store, pollInterval}, true
}

type poller struct {
	store    store.Store
	interval time.Duration
}

func (p poller) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return p.repeat(ctx, func(ctx context.Context) error {
		q, err := p.store.Queue(ctx, r)
		if err == nil {
			report(store.Change{Reset: true, Joined: q.Claims, Horizon: q.Horizon})
		}
		return err
	})
}

func (p poller) WatchLatch(ctx context.Context, l store.Latch, report func(store.Latch)) error {
	return p.repeat(ctx, func(ctx context.Context) error {
		now, err := readSameLatch(ctx, p.store, l)
		if err == nil {
			report(now)
		}
		return err
	})
}

func (p poller) repeat(ctx context.Context, poll func(context.Context) error) error {
	for {
		pollCtx, cancel := context.WithTimeout(ctx, callGrace)
		err := poll(pollCtx)
		cancel()
		if err != nil {
			return err
		}
		if !sleep(ctx, p.interval) {
			return ctx.Err()
		}
	}
}
