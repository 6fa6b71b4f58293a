package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

const (
	heartbeatInterval = time.Second
	// idleHeartbeatInterval is for a store that has only background watches.
	idleHeartbeatInterval = 10 * time.Second
	// shortestHeartbeatInterval leaves the server to others between the steps of ending a large lease.
	shortestHeartbeatInterval = 10 * time.Millisecond
	// seldomCheckInterval is how often a watch of a fleet's members reads its state.
	seldomCheckInterval = time.Minute
	// answerTimeout bounds each call that is made for a watch, whose caller sets no deadline.
	answerTimeout = 5 * time.Second
)

// monitor sends heartbeats for as long as they show that the connection works. It returns nil if a new
// connection may help, and an error if the server itself does not answer.
//
// A heartbeat is one script for all of the store's watches. It ends expired leases, which Redis does
// not do by itself, and publishes on the connection's echo channel. The echo shows more than a ping
// would: the subscriber hears the very server that takes the writes, and not a former master.
func (c *connection) monitor(ctx context.Context) error {
	var previous heartbeatAnswer
	for sent := 0; c.awaitEcho(ctx); sent++ {
		if sent > 0 {
			c.pause(ctx, min(max(previous.untilExpiry, shortestHeartbeatInterval), heartbeatInterval))
		}
		answer, err := c.heartbeat(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // The heartbeat failed because the connection did.
		case err != nil:
			return err
		case sent > 0 && answer.epoch != previous.epoch:
			return nil // The server may have forgotten anything, or be another one.
		}
		previous = answer
	}
	return nil
}

func (c *connection) awaitEcho(ctx context.Context) bool {
	select {
	case <-c.heard:
		return true
	case <-time.After(answerTimeout):
	case <-ctx.Done():
	}
	return false
}

// pause lasts for the shortest time if a caller waits on the store. Otherwise it goes on until one
// does, or until the idle interval is over.
func (c *connection) pause(ctx context.Context, shortest time.Duration) {
	retry.Sleep(ctx, shortest)
	select {
	case <-c.waiting:
	case <-time.After(idleHeartbeatInterval - shortest):
	case <-ctx.Done():
	}
}

type heartbeatAnswer struct {
	epoch int64
	// untilExpiry is how long it is until a script may have leases to end.
	untilExpiry time.Duration
}

// heartbeat also has each watch read its state again if something that it depends on has ended.
func (c *connection) heartbeat(ctx context.Context) (heartbeatAnswer, error) {
	h := c.hub
	listeners := h.listeners()
	depends, ended, args := make([]dependencies, len(listeners)), map[store.LeaseID]bool{}, []string{c.echo}
	for i, l := range listeners {
		depends[i] = l.follower.dependencies()
		for _, lease := range depends[i].leases {
			if _, asked := ended[lease]; !asked {
				ended[lease], args = false, append(args, decimal(lease))
			}
		}
	}

	select {
	case <-c.heard: // This drops the second echo of a heartbeat that the Redis client sent twice.
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := h.store.run(ctx, heartbeatScript, args...)
	if err != nil {
		return heartbeatAnswer{}, err
	}
	for _, lease := range answer.at(3).texts() {
		ended[store.LeaseID(reply{lease}.number())] = true
	}
	now := time.UnixMilli(answer.at(1).number())

	h.mu.Lock()
	defer h.mu.Unlock()
	var checkable []*listener
	for i, l := range listeners {
		d := depends[i]
		if !d.until.IsZero() && now.After(d.until) || slices.ContainsFunc(d.leases, func(lease store.LeaseID) bool { return ended[lease] }) {
			l.requestReadLocked()
		}
		if l.background {
			continue
		}
		if signal(c.waiting); !d.seldom || time.Since(l.checkedAt) >= seldomCheckInterval {
			checkable = append(checkable, l)
		}
	}
	if len(checkable) > 0 {
		spotCheckLocked(checkable)
	}
	return heartbeatAnswer{epoch: answer.at(0).number(), untilExpiry: time.Duration(answer.at(2).number()) * time.Millisecond}, nil
}

// spotCheckLocked has the watch that was checked longest ago read its state. Nothing else would show
// that someone has changed a key by hand, as by deleting a latch.
func spotCheckLocked(listeners []*listener) {
	oldest := slices.MinFunc(listeners, func(a, b *listener) int { return a.checkedAt.Compare(b.checkedAt) })
	if time.Since(oldest.checkedAt) >= heartbeatInterval {
		oldest.checkedAt = time.Now()
		oldest.requestReadLocked()
	}
}
