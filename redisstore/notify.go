package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

// lastWords is how long a latch that has gone is still listened to.
const lastWords = 50 * time.Millisecond

// follower is one watch.
type follower interface {
	// read reports the present state.
	read(ctx context.Context) error
	// hear reports a message. It returns false if the state must be read for the message to make sense.
	hear(message string) bool
	// premises is called from another goroutine than the other two.
	premises() premises
}

// premises are what a watch's last report rests on, and what can end with no message on its channel.
type premises struct {
	leases []store.LeaseID
	// until, unless it is zero, is when the state expires by the server's clock.
	until time.Time
}

// ChecksItsWatches implements [store.SelfChecker].
func (s *Store) ChecksItsWatches() {}

// follow reads the state once the subscription stands, so that nothing falls between the two. It waits
// for that no longer than headStart, and then reads both before and after.
func (s *Store) follow(ctx context.Context, channel string, headStart time.Duration, l *listener) error {
	defer s.hub.listen(s.channels+channel, l)()
	select {
	case <-l.wake:
	case <-time.After(headStart):
	case <-ctx.Done():
	}
	news := s.hub.take(l)
	for news.missed = true; ; news = s.hub.take(l) {
		if news.failure != nil {
			return news.failure
		}
		if err := s.catchUp(ctx, l, news); err != nil {
			return err
		}
		select {
		case <-l.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp reports the messages, or reads the state if they are not the whole story.
func (s *Store) catchUp(ctx context.Context, l *listener, news news) error {
	current := !news.missed
	for _, message := range news.messages {
		current = current && l.follower.hear(message)
	}
	if current {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err := l.follower.read(ctx)
	if errors.Is(err, store.ErrNoLatch) {
		// It may have reached zero just before it went, in a message that is on its way.
		time.Sleep(lastWords)
		for _, message := range append(news.messages, s.hub.take(l).messages...) {
			l.follower.hear(message)
		}
	}
	return err
}

// WatchQueue implements [store.Notifier].
func (s *Store) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	// With no head start, a waiter whose turn has already come learns of it a round trip sooner.
	return s.follow(ctx, queueDir+resourceText(r), 0, &listener{follower: &queueFollower{store: s, resource: r, report: report}})
}

// queueFollower reports a claim only if it has reported the one before it. So a lost message can
// leave a claim in the picture that has gone, but never leaves one out that is ahead of another.
type queueFollower struct {
	store    *Store
	resource store.Resource
	report   func(store.Change)

	mu      sync.Mutex
	places  []place
	horizon int64
}

// place is what a follower remembers of a claim that it has reported.
type place struct {
	key   string
	lease store.LeaseID
}

func (f *queueFollower) read(ctx context.Context) error {
	q, err := f.store.Queue(ctx, f.resource)
	if err != nil {
		return err
	}
	places := make([]place, len(q.Claims))
	for i := range q.Claims {
		places[i] = place{q.Claims[i].Key, q.Claims[i].Lease}
	}
	f.mu.Lock()
	f.places, f.horizon = places, q.Horizon
	f.mu.Unlock()
	f.report(store.Change{Reset: true, Joined: q.Claims, Horizon: q.Horizon})
	return nil
}

func (f *queueFollower) hear(message string) bool {
	change, before, ok := decodeChange(message)
	if !ok {
		return false
	}
	isNew, fits := f.apply(&change, before)
	if isNew && fits {
		f.report(change)
	}
	return fits
}

// apply takes a change that is new and fits into the picture, and gives it its horizon.
func (f *queueFollower) apply(change *store.Change, before string) (isNew, fits bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range change.Left {
		if i := slices.IndexFunc(f.places, func(p place) bool { return p.key == key }); i == 0 {
			f.places = f.places[1:]
		} else if i > 0 {
			f.places = slices.Delete(f.places, i, i+1)
		}
	}
	for _, c := range change.Joined {
		if c.Token <= f.horizon {
			return false, true
		}
		if n := len(f.places); n == 0 && before != "0" || n > 0 && before != f.places[n-1].key {
			return true, false
		}
		f.places, f.horizon = append(f.places, place{c.Key, c.Lease}), c.Token
	}
	change.Horizon = f.horizon
	return true, true
}

func (f *queueFollower) premises() (p premises) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, place := range f.places {
		if place.lease != 0 { // A record that cannot be read has none.
			p.leases = append(p.leases, place.lease)
		}
	}
	return p
}

// decodeChange reads a queue's message: the keys that left, or one claim and the key before it.
func decodeChange(message string) (change store.Change, before string, ok bool) {
	if keys, left := strings.CutPrefix(message, "-"); left {
		if strings.HasPrefix(keys, "?") {
			return store.Change{Left: []string{keys}}, "", true
		}
		return store.Change{Left: strings.Fields(keys)}, "", true
	}
	before, record, _ := strings.Cut(strings.TrimPrefix(message, "+"), " ")
	c, ok := decodeClaim(record)
	return store.Change{Joined: []store.Claim{c}}, before, ok
}

// WatchLatch implements [store.Notifier].
func (s *Store) WatchLatch(ctx context.Context, l store.Latch, report func(store.Latch)) error {
	// A later read cannot make up for the last state of a latch that has gone.
	return s.follow(ctx, latchDir+l.Name, answerTimeout, &listener{follower: &latchFollower{s, l, l.Expires, report}})
}

type latchFollower struct {
	store   *Store
	latch   store.Latch
	expires time.Time
	report  func(store.Latch)
}

func (f *latchFollower) read(ctx context.Context) error {
	now, err := f.store.readWatchedLatch(ctx, f.latch.Name)
	if err != nil {
		return err
	}
	if now.ID != f.latch.ID {
		return store.ErrNoLatch
	}
	f.latch = now
	f.report(now)
	return nil
}

func (f *latchFollower) premises() premises { return premises{until: f.expires} }

func (f *latchFollower) hear(message string) bool {
	now, ok := decodeLatch(f.latch.Name, message)
	if !ok || now.ID != f.latch.ID {
		return false
	}
	if isNewer(now, f.latch) {
		f.latch = now
		f.report(now)
	}
	return true
}

// isNewer compares two states of one latch.
func isNewer(a, b store.Latch) bool { return a.Remaining < b.Remaining || a.Failed && !b.Failed }

// WatchEvictions implements [store.Notifier].
func (s *Store) WatchEvictions(ctx context.Context, lease store.LeaseID, report func(store.Eviction)) error {
	return s.follow(ctx, evictionsKey, pulseInterval, &listener{follower: evictionFollower{s, lease, report}, patient: true})
}

type evictionFollower struct {
	store  *Store
	lease  store.LeaseID
	report func(store.Eviction)
}

func (f evictionFollower) read(ctx context.Context) error {
	evictions, err := f.store.evictions(ctx)
	if f.reportOwn(evictions); err == nil {
		// A subscription that starts again may have met a new server, which ends every lease.
		_, err = f.store.run(ctx, leaseScript, "check", decimal(f.lease))
	}
	return err
}

func (f evictionFollower) premises() premises { return premises{leases: []store.LeaseID{f.lease}} }

func (f evictionFollower) hear(message string) bool {
	f.reportOwn(decodeEvictions(message))
	return true
}

func (f evictionFollower) reportOwn(evictions []store.EvictionInfo) {
	for _, e := range evictions {
		if e.Claim.Lease == f.lease {
			f.report(e.Eviction)
		}
	}
}
