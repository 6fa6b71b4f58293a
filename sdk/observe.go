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
	e = orZero(e)
	return func(yield func(Leader, error) bool) {
		if err := e.observe(ctx, func(l Leader) bool { return yield(l, nil) }); err != nil {
			yield(Leader{}, e.handle.fail("observe", err))
		}
	}
}

// sighting is what a watch last knew of the leader.
type sighting struct {
	leader Leader
	// doubtAt is zero while the watch is open. Once it has broken, the leader is believed until then.
	doubtAt time.Time
}

// observe returns nil only if yield asked to stop.
func (e *Election) observe(ctx context.Context, yield func(Leader) bool) error {
	h := &e.handle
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
	latest := make(chan sighting, 1)
	watching.Go(func() {
		if err := e.watch(k.ctx, latest); errors.Is(err, store.ErrRefused) {
			k.abort(unavailable(err))
		}
	})

	var told *Leader
	var doubt <-chan time.Time
	for {
		var seen sighting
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
			seen.leader = Leader{}
		}
		if err := k.stopped(); err != nil || (told == nil || *told != seen.leader) && !yield(seen.leader) {
			return err
		}
		told = &seen.leader
	}
}

// watch keeps the newest sighting in latest, until ctx ends or the store refuses.
func (e *Election) watch(ctx context.Context, latest chan sighting) error {
	h := &e.handle
	publish := func(s sighting) {
		select {
		case <-latest:
		default:
		}
		latest <- s
	}
	return h.client.keepWatching(ctx, func(ctx context.Context) error {
		var view core.View
		var opened bool
		err := h.client.watcherFor(h.settings).WatchQueue(ctx, h.resource, func(change store.Change) {
			view.Apply(change)
			opened = true
			publish(sighting{leader: leaderOf(view.Front())})
		})
		if opened {
			publish(sighting{leaderOf(view.Front()), time.Now().Add(h.settings.terms().Interval)})
		}
		return err
	})
}
