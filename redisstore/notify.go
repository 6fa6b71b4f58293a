package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// recheck bounds the delay that a lost message causes a waiter.
	recheck = time.Second
	// evictionRecheck is longer, because every client always watches for evictions.
	evictionRecheck = 10 * time.Second
	// lastWords is how long a latch that has gone is still listened to.
	lastWords = 50 * time.Millisecond
	// stateReadTimeout bounds the reads of a watch, whose caller sets no deadline.
	stateReadTimeout = 5 * time.Second
)

// follower is one watch.
type follower interface {
	// read reports the present state, and says when to read it again at the latest.
	read(ctx context.Context) (again time.Duration, err error)
	// hear reports a message. It returns false if the state must be read for the message to make sense.
	hear(message string) bool
}

// follow gives its subscription a head start, so that nothing falls between that and the first read.
func (s *Store) follow(ctx context.Context, channel string, headStart time.Duration, f follower) error {
	l, stop := s.hub.listen(s.channels + channel)
	defer stop()
	select {
	case <-l.missed:
	case <-time.After(headStart):
	case <-ctx.Done():
	}
	for {
		readCtx, cancel := context.WithTimeout(ctx, stateReadTimeout)
		again, err := f.read(readCtx)
		cancel()
		if errors.Is(err, store.ErrNoLatch) {
			// It may have reached zero just before it went, in a message that is on its way.
			for late := time.After(lastWords); ; {
				select {
				case message := <-l.messages:
					f.hear(message)
				case <-late:
					return err
				}
			}
		}
		if err != nil {
			return err
		}
		for due, current := time.After(again), true; current; {
			select {
			case message := <-l.messages:
				current = f.hear(message)
			case <-l.missed:
				current = false
			case <-due:
				current = false
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// WatchQueue implements [store.Notifier].
func (s *Store) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return s.follow(ctx, queueDir+resourceText(r), recheck, &queueFollower{store: s, resource: r, report: report})
}

// queueFollower reports a claim only if it has reported the one before it. So a lost message can
// leave a claim in the picture that has gone, but never leaves one out that is ahead of another.
type queueFollower struct {
	store    *Store
	resource store.Resource
	report   func(store.Change)
	keys     []string
	horizon  int64
}

func (f *queueFollower) read(ctx context.Context) (time.Duration, error) {
	q, untilExpiry, err := f.store.readQueue(ctx, f.resource)
	if err != nil {
		return 0, err
	}
	f.keys, f.horizon = make([]string, len(q.Claims)), q.Horizon
	for i := range q.Claims {
		f.keys[i] = q.Claims[i].Key
	}
	f.report(store.Change{Reset: true, Joined: q.Claims, Horizon: q.Horizon})
	return min(untilExpiry, recheck), nil
}

func (f *queueFollower) hear(message string) bool {
	change, before, ok := decodeChange(message)
	if !ok {
		return false
	}
	for _, key := range change.Left {
		if i := slices.Index(f.keys, key); i == 0 {
			f.keys = f.keys[1:]
		} else if i > 0 {
			f.keys = slices.Delete(f.keys, i, i+1)
		}
	}
	for _, c := range change.Joined {
		if c.Token <= f.horizon {
			return true
		}
		if n := len(f.keys); n == 0 && before != "0" || n > 0 && before != f.keys[n-1] {
			return false
		}
		f.keys, f.horizon = append(f.keys, c.Key), c.Token
	}
	change.Horizon = f.horizon
	f.report(change)
	return true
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
	return s.follow(ctx, latchDir+l.Name, stateReadTimeout, &latchFollower{s, l, report})
}

type latchFollower struct {
	store  *Store
	latch  store.Latch
	report func(store.Latch)
}

func (f *latchFollower) read(ctx context.Context) (time.Duration, error) {
	now, err := f.store.ReadLatch(ctx, f.latch.Name)
	if err != nil {
		return 0, err
	}
	if now.ID != f.latch.ID {
		return 0, store.ErrNoLatch
	}
	f.latch = now
	f.report(now)
	return recheck, nil
}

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
	return s.follow(ctx, evictionsKey, recheck, evictionFollower{s, lease, report})
}

type evictionFollower struct {
	store  *Store
	lease  store.LeaseID
	report func(store.Eviction)
}

func (f evictionFollower) read(ctx context.Context) (time.Duration, error) {
	evictions, err := f.store.evictions(ctx)
	if f.reportOwn(evictions); err == nil {
		// A subscription that starts again may have met a new server, which ends every lease.
		_, err = f.store.run(ctx, leaseScript, "check", decimal(f.lease))
	}
	return evictionRecheck, err
}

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
