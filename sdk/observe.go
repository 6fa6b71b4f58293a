package sdk

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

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

// observe returns nil only if yield asked to stop.
func (e *Election) observe(ctx context.Context, yield func(Leader) bool) error {
	h := &e.handle
	if err := h.check(ctx); err != nil {
		return err
	}
	c := h.client
	k, err := c.begin(ctx, Forever)
	if err != nil {
		return err
	}
	defer k.end()

	seen := &sighting{call: k, patience: h.settings.terms().interval}
	defer seen.stopTimer()
	var watching sync.WaitGroup
	defer watching.Wait()
	watchCtx, stop := context.WithCancel(c.life)
	defer stop()
	watching.Go(func() {
		err := e.watch(watchCtx, seen)
		if errors.Is(err, store.ErrRefused) {
			c.mu.Lock()
			defer c.mu.Unlock()
			k.abort(unavailable(err))
		}
	})

	for told := (*Leader)(nil); ; {
		c.mu.Lock()
		err := k.block(k.waitEnd, func() bool { return seen.leader != nil && (told == nil || *told != *seen.leader) })
		told = seen.leader
		c.mu.Unlock()
		if err != nil || !yield(*told) {
			return err
		}
	}
}

// sighting is what an observer last knew of the leader. It is guarded by client.mu, which its methods take.
type sighting struct {
	call   *call
	leader *Leader
	// doubt runs for patience from when the watch broke, and then forgets the leader.
	doubt    *time.Timer
	patience time.Duration
}

func (s *sighting) saw(leader Leader) {
	s.stopTimer()
	s.call.client.mu.Lock()
	defer s.call.client.mu.Unlock()
	s.leader = &leader
	s.call.wake()
}

func (s *sighting) watchBroke() {
	mu := &s.call.client.mu
	mu.Lock()
	defer mu.Unlock()
	if last := s.leader; last != nil && s.doubt == nil {
		s.doubt = time.AfterFunc(s.patience, func() {
			mu.Lock()
			defer mu.Unlock()
			if s.leader == last {
				s.leader = &Leader{}
				s.call.wake()
			}
		})
	}
}

func (s *sighting) stopTimer() {
	s.call.client.mu.Lock()
	defer s.call.client.mu.Unlock()
	if s.doubt != nil {
		s.doubt.Stop()
		s.doubt = nil
	}
}

func (e *Election) watch(ctx context.Context, seen *sighting) error {
	h := &e.handle
	notifier, _ := h.client.notifier(h.settings.pollInterval)
	var v *view
	return h.client.keepWatching(ctx, func(ctx context.Context) error {
		defer seen.watchBroke()
		return notifier.WatchQueue(ctx, h.resource, func(change store.Change) {
			if change.Reset {
				v = newView(len(change.Joined))
			}
			for _, key := range change.Left {
				if left := v.byKey[key]; left != nil {
					v.remove(left)
				}
			}
			for i := range change.Joined {
				v.append(&change.Joined[i])
			}
			if v.first == nil {
				seen.saw(Leader{})
			} else {
				seen.saw(leaderOf(v.first.Claim))
			}
		})
	})
}
