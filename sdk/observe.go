package sdk

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// Observe yields the present leader and then each change. A slow reader skips to the latest. It
// rides out outages, and ends with an error: when ctx ends, the client closes or the store refuses.
//
// An observer that has been out of touch with the store for a renewal interval no longer knows who
// leads. It yields the zero Leader then, and the present one when it is back in touch.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	return observation[Leader]{
		handle: &orZero(e).handle,
		start: func() func(store.Change) Leader {
			var view core.View
			return func(change store.Change) Leader {
				view.Apply(change)
				return leaderOf(view.Front())
			}
		},
		same: func(a, b Leader) bool { return a == b },
	}.all(ctx)
}

// observation follows a queue without joining it, and sums each of its states up as a T.
type observation[T any] struct {
	handle *handle
	// start is called for each watch. The function that it returns takes in that watch's changes.
	start func() func(store.Change) T
	same  func(a, b T) bool
}

// sighting is what a watch last knew.
type sighting[T any] struct {
	state T
	// doubtAt is zero while the watch is open. Once it has broken, the state is believed until then.
	doubtAt time.Time
}

// all yields each new state, or the zero T while there is doubt, and at last an error.
func (o observation[T]) all(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := o.run(ctx, func(state T) bool { return yield(state, nil) }); err != nil {
			var none T
			yield(none, o.handle.fail("observe", err))
		}
	}
}

// run returns nil only if yield asked to stop.
func (o observation[T]) run(ctx context.Context, yield func(T) bool) error {
	h := o.handle
	if err := h.check(ctx); err != nil {
		return err
	}
	k, err := h.client.begin(ctx, Forever)
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	defer k.end()
	latest := make(chan sighting[T], 1)
	watching.Go(func() {
		if err := o.watch(k.ctx, latest); errors.Is(err, store.ErrRefused) {
			k.abort(unavailable(err))
		}
	})

	var told *T
	var doubt <-chan time.Time
	for {
		var seen sighting[T]
		select {
		case seen = <-latest:
		case <-doubt:
			if len(latest) > 0 {
				continue // A slow reader finds both ready, and the news overrules the doubt.
			}
		case <-k.ctx.Done():
		}
		if doubt = nil; seen.doubtAt.After(time.Now()) {
			doubt = time.After(time.Until(seen.doubtAt))
		} else if !seen.doubtAt.IsZero() {
			seen = sighting[T]{}
		}
		if err := k.stopped(); err != nil || (told == nil || !o.same(*told, seen.state)) && !yield(seen.state) {
			return err
		}
		told = &seen.state
	}
}

// watch keeps the newest sighting in latest, until ctx ends or the store refuses.
func (o observation[T]) watch(ctx context.Context, latest chan sighting[T]) error {
	h := o.handle
	publish := func(s sighting[T]) {
		select {
		case <-latest:
		default:
		}
		latest <- s
	}
	return h.client.keepWatching(ctx, func(ctx context.Context) error {
		var last *T
		apply := o.start()
		err := h.watchQueue(ctx, func(change store.Change) {
			last = new(apply(change))
			publish(sighting[T]{state: *last})
		})
		if last != nil {
			publish(sighting[T]{*last, time.Now().Add(h.settings.terms().Interval)})
		}
		return err
	})
}

// watchQueue is the store's WatchQueue. Unless the store checks its own watches, one that has been silent
// for a renewal interval is reopened, as a waiter's is, so that a lost notification is made up for.
func (h *handle) watchQueue(ctx context.Context, report func(store.Change)) error {
	c := h.client
	watcher := c.watcherFor(h.settings)
	if c.store.notifier == nil || c.store.checksWatches {
		return watcher.WatchQueue(ctx, h.resource, report)
	}
	for {
		watch, cancel := context.WithCancel(ctx)
		silence := time.AfterFunc(Forever, cancel)
		err := watcher.WatchQueue(watch, h.resource, func(change store.Change) {
			silence.Reset(h.settings.terms().Interval)
			report(change)
		})
		silent := watch.Err() != nil && ctx.Err() == nil
		silence.Stop()
		if cancel(); !silent {
			return err
		}
	}
}
