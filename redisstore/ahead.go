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

const (
	// leftDir, followed by a token, is the channel on which the departure of one claim is announced.
	leftDir = echoDir + "left:"
	// aheadSubscribeWait is how long a watch of the claims ahead waits for its subscription, to save a read.
	aheadSubscribeWait = 100 * time.Millisecond
	// likelyGap is how many claims are expected among and behind those that are watched, up to the waiter.
	likelyGap = 10
)

var errUnannounced = errors.New("a claim ahead belongs to a client that announces its departure only to the whole queue")

// ReadAhead implements [store.CrowdWatcher].
func (s *Store) ReadAhead(ctx context.Context, mine store.Claim, n int, _ []store.Claim) (store.Ahead, error) {
	read, _, err := s.readAhead(ctx, &mine, n, false, nil)
	return read, err
}

// readAhead also asks the leases to announce each departure on its claim's own channel, and reports whether they all will.
func (s *Store) readAhead(ctx context.Context, mine *store.Claim, n int, thorough bool, leases []store.LeaseID) (_ store.Ahead, announced bool, _ error) {
	checks := "0"
	if thorough {
		checks = "1"
	}
	args := []string{resourceText(mine.Resource), decimal(mine.Lease), decimal(mine.ID), decimal(mine.Token), decimal(n), checks}
	for _, lease := range leases {
		args = append(args, decimal(lease))
	}
	answer, err := s.run(ctx, aheadScript, args...)
	if err != nil {
		return store.Ahead{}, false, err
	}
	claims := decodeQueue(mine.Resource, answer.at(2).texts(), 0).Claims
	return store.AheadOf(mine, claims, answer.at(1).number() == 0, int(answer.at(0).number())), answer.at(3).number() == 1, nil
}

// WatchAhead implements [store.CrowdWatcher]. It listens to the queue's channel, on which every release publishes.
func (s *Store) WatchAhead(ctx context.Context, mine store.Claim, n int, _ []store.Claim, report func(store.Ahead)) error {
	f := &aheadFollower{store: s, mine: mine, reach: n, report: func(now store.Ahead) (more bool) {
		report(now)
		return now.All
	}}
	return f.follow(ctx, queueDir+resourceText(mine.Resource))
}

// AwaitDeparture implements [store.CrowdWatcher]. It listens to the channels of these claims alone, unless one of
// them belongs to a client of an earlier release. Such a client may also take a claim out that is not its own: by an
// eviction, whose notice makes the watch read, or by ending an expired lease, which the heartbeat finds.
func (s *Store) AwaitDeparture(ctx context.Context, mine store.Claim, ahead []store.Claim) error {
	f := &aheadFollower{store: s, mine: mine, reach: len(ahead) + likelyGap, furthest: &ahead[0], report: func(now store.Ahead) (more bool) {
		found := 0
		for i := range now.Claims {
			if found < len(ahead) && now.Claims[i].Key == ahead[found].Key {
				found++
			}
		}
		return found == len(ahead)
	}}
	if !slices.ContainsFunc(ahead, func(c store.Claim) bool { return c.Unreadable }) {
		channels := []string{evictionsKey, leftDir + decimal(mine.Token)}
		for i := range ahead {
			channels, f.announcers = append(channels, leftDir+ahead[i].Key), append(f.announcers, ahead[i].Lease)
		}
		if err := f.follow(ctx, channels...); !errors.Is(err, errUnannounced) {
			return err
		}
	}
	f.announcers = nil
	return f.follow(ctx, queueDir+resourceText(mine.Resource))
}

// aheadFollower reports the claims just ahead of a waiter, until report wants no more.
type aheadFollower struct {
	store *Store
	mine  store.Claim
	// reach is how many claims to read. It grows until a read reaches furthest, unless that is nil.
	reach    int
	furthest *store.Claim
	// announcers are the leases on whose announcements the watch relies.
	announcers []store.LeaseID
	report     func(store.Ahead) (more bool)
	finish     context.CancelFunc
	finished   bool

	// mu guards the writes of ahead, and the heartbeat's reads.
	mu    sync.Mutex
	ahead store.Ahead
}

func (f *aheadFollower) follow(ctx context.Context, channels ...string) error {
	ctx, f.finish = context.WithCancel(ctx)
	defer f.finish()
	if err := f.store.follow(ctx, channels, aheadSubscribeWait, &listener{follower: f}); !f.finished {
		return err
	}
	return nil
}

func (f *aheadFollower) read(ctx context.Context) error {
	for ; ; f.reach *= 4 {
		// A watch reads again when a lease that it has reported has ended, and must then get rid of its claims.
		now, announced, err := f.store.readAhead(ctx, &f.mine, f.reach, len(f.ahead.Claims) > 0, f.announcers)
		if err != nil {
			return err
		}
		if !f.stopsShort(now) {
			if f.update(now); !announced {
				return errUnannounced
			}
			return nil
		}
	}
}

// stopsShort reports whether furthest may lie beyond a read, and so would look as if it had left. The token of a
// record that cannot be read says nothing of its place.
func (f *aheadFollower) stopsShort(read store.Ahead) bool {
	if f.furthest == nil || read.All || read.Gone {
		return false
	}
	return f.furthest.Unreadable || read.Claims[0].Unreadable || read.Claims[0].Token > f.furthest.Token
}

func (f *aheadFollower) handle(message string) bool {
	if strings.HasPrefix(message, "+") {
		return true
	}
	change, _, ok := decodeChange(message)
	if now, changed := f.ahead.Without(&f.mine, func(c *store.Claim) bool { return slices.Contains(change.Left, c.Key) }); changed {
		f.update(now)
	}
	return ok
}

func (f *aheadFollower) update(now store.Ahead) {
	f.mu.Lock()
	f.ahead = now
	f.mu.Unlock()
	if f.finished = f.finished || !f.report(now); f.finished {
		f.finish()
	}
}

func (f *aheadFollower) dependencies() dependencies {
	f.mu.Lock()
	defer f.mu.Unlock()
	leases := []store.LeaseID{f.mine.Lease}
	for i := range f.ahead.Claims {
		if lease := f.ahead.Claims[i].Lease; lease != 0 { // A record that cannot be read has none.
			leases = append(leases, lease)
		}
	}
	return dependencies{leases: leases}
}
