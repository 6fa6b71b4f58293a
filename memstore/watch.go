package memstore

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

// backlogAllowance is how far beyond the length of its queue a watcher may fall behind before a
// fresh snapshot replaces its backlog.
const backlogAllowance = 1024

// topic is what a watcher follows. One field is set.
type topic struct {
	queue     store.Resource
	latch     store.LatchID
	evictions store.LeaseID
	departure store.ClaimRef
}

type watcher struct {
	woken chan struct{}

	// For queues only, and guarded by Store.mu. The backlog is kept only while inStep.
	inStep  bool
	backlog []store.Change
}

func (w *watcher) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// WatchQueue implements [store.Notifier].
func (s *Store) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return follow(ctx, s, topic{queue: r}, report, func(w *watcher) ([]store.Change, error) {
		changes := w.backlog
		if !w.inStep {
			q := s.snapshot(r)
			changes = []store.Change{{Reset: true, Joined: q.Claims, Horizon: q.Horizon}}
		}
		w.inStep, w.backlog = true, nil
		return changes, nil
	})
}

// WatchLatch implements [store.Notifier].
func (s *Store) WatchLatch(ctx context.Context, which store.Latch, report func(store.Latch)) error {
	var (
		watched  *latch
		reported store.Latch
		atExpiry *time.Timer
	)
	err := follow(ctx, s, topic{latch: which.ID}, report, func(w *watcher) (news []store.Latch, err error) {
		if watched == nil {
			if watched = s.sameLatch(which); watched == nil {
				return nil, store.ErrNoLatch
			}
			atExpiry = time.AfterFunc(time.Until(watched.expiry.at), w.wake)
		}
		if watched.state != reported {
			reported = watched.state
			news = append(news, reported)
		}
		if s.sameLatch(which) == nil {
			err = store.ErrNoLatch
		}
		return news, err
	})
	if atExpiry != nil {
		atExpiry.Stop()
	}
	return err
}

// WatchEvictions implements [store.Notifier].
func (s *Store) WatchEvictions(ctx context.Context, id store.LeaseID, report func(store.Eviction)) error {
	reported := 0
	return follow(ctx, s, topic{evictions: id}, report, func(*watcher) (news []store.Eviction, _ error) {
		if l := s.leases[id]; l != nil {
			news, reported = l.evictions[reported:], len(l.evictions)
		}
		return news, nil
	})
}

// errTurn is how AwaitTurn ends its watch.
var errTurn = errors.New("the claim ahead has left")

// AwaitTurn implements [store.TurnWaiter].
func (s *Store) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (first bool, err error) {
	err = follow(ctx, s, topic{departure: ahead.Ref()}, nil, func(*watcher) ([]struct{}, error) {
		n := s.locate(&mine)
		if n != nil && s.locate(&ahead) != nil {
			return nil, nil
		}
		first = n != nil && n.prev == nil
		return nil, errTurn
	})
	if errors.Is(err, errTurn) {
		return first, nil
	}
	return false, err
}

// follow calls collect, with s.mu held, now and after each wake-up. It reports the news with no
// lock held, also those that come with an error.
func follow[T any](ctx context.Context, s *Store, t topic, report func(T), collect func(*watcher) ([]T, error)) error {
	w := s.subscribe(t)
	defer s.unsubscribe(t, w)
	for {
		var news []T
		s.mu.Lock()
		err := s.begin(ctx)
		if err == nil {
			news, err = collect(w)
		}
		s.mu.Unlock()
		for _, item := range news {
			report(item)
		}
		if err != nil {
			return err
		}
		select {
		case <-w.woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Store) subscribe(t topic) *watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &watcher{woken: make(chan struct{}, 1)}
	if s.watchers[t] == nil {
		s.watchers[t] = map[*watcher]struct{}{}
	}
	s.watchers[t][w] = struct{}{}
	s.setAlarm()
	return w
}

func (s *Store) unsubscribe(t topic, w *watcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.watchers[t], w); len(s.watchers[t]) == 0 {
		delete(s.watchers, t)
	}
	s.setAlarm()
}

func (s *Store) watched(r store.Resource) bool { return s.watchers[topic{queue: r}] != nil }

// publish tells r's watchers of a change that has left its queue this long.
func (s *Store) publish(r store.Resource, change store.Change, length int) {
	change.Horizon = s.sequence
	for w := range s.watchers[topic{queue: r}] {
		if w.inStep && len(w.backlog) < length+backlogAllowance {
			w.backlog = append(w.backlog, change)
		} else {
			w.inStep, w.backlog = false, nil
		}
		w.wake()
	}
}

func (s *Store) wake(t topic) {
	for w := range s.watchers[t] {
		w.wake()
	}
}

// setAlarm sees to it that watchers learn of the next expiry of a lease even if no call comes.
// Renewals only make the alarm early, and then it sets itself again.
func (s *Store) setAlarm() {
	if s.alarm != nil {
		s.alarm.Stop()
		s.alarm = nil
	}
	if len(s.watchers) == 0 || len(s.leaseExpiries) == 0 {
		return
	}
	s.alarm = time.AfterFunc(time.Until(s.leaseExpiries[0].at), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.catchUp()
		s.setAlarm()
	})
}
