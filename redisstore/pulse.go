package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	pulseInterval = time.Second
	// patientPulseInterval is for a store on which nobody waits.
	patientPulseInterval = 10 * time.Second
	// shortestPulseInterval leaves the server to others between the steps of ending a large lease.
	shortestPulseInterval = 10 * time.Millisecond
	// answerTimeout bounds each call that is made for a watch, whose caller sets no deadline.
	answerTimeout = 5 * time.Second
)

// check sends pulses for as long as they show that the connection works. A pulse is one script for all
// of the store's watches. It ends expired leases, which Redis does not do by itself, and publishes on
// the connection's echo channel. The echo shows more than a ping would: the subscriber also hears the
// very server that takes the writes, and not a former master.
//
// check returns nil if a new connection may help, and an error if the server itself does not answer.
func (c *connection) check(ctx context.Context, hurry <-chan struct{}) error {
	last, epoch := time.Now(), int64(0)
	for next := last; c.awaitEcho(ctx) && c.awaitPulse(ctx, hurry, next, last.Add(patientPulseInterval)); {
		last = time.Now()
		answer, err := c.pulse(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // The pulse failed because the connection did.
		case err != nil:
			return err
		case epoch != 0 && answer.epoch != epoch:
			return nil // The server may have forgotten anything, or be another one.
		}
		epoch, next = answer.epoch, time.Now().Add(min(max(answer.untilExpiry, shortestPulseInterval), pulseInterval))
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

// awaitPulse waits until soon if somebody waits on the store, and otherwise until late.
func (c *connection) awaitPulse(ctx context.Context, hurry <-chan struct{}, soon, late time.Time) bool {
	for ctx.Err() == nil {
		due := late
		c.hub.mu.Lock()
		if c.hub.waiters > 0 {
			due = soon
		}
		c.hub.mu.Unlock()
		if !time.Now().Before(due) {
			return true
		}
		select {
		case <-time.After(time.Until(due)):
		case <-hurry:
		case <-ctx.Done():
		}
	}
	return false
}

type pulseAnswer struct {
	epoch       int64
	untilExpiry time.Duration
}

// pulse also has those watches read their state whose last report has stopped being true without a message.
func (c *connection) pulse(ctx context.Context) (pulseAnswer, error) {
	h := c.hub
	h.mu.Lock()
	listeners := h.listenersLocked()
	h.mu.Unlock()
	relied, ended, args := make([]premises, len(listeners)), map[store.LeaseID]bool{}, []string{c.echo}
	for i, l := range listeners {
		relied[i] = l.follower.premises()
		for _, lease := range relied[i].leases {
			if _, asked := ended[lease]; !asked {
				ended[lease], args = false, append(args, decimal(lease))
			}
		}
	}

	select {
	case <-c.heard: // A pulse that the Redis client sent twice had two echoes.
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := h.store.run(ctx, pulseScript, args...)
	if err != nil {
		return pulseAnswer{}, err
	}
	for _, lease := range answer.at(3).texts() {
		ended[store.LeaseID(reply{lease}.number())] = true
	}
	now := time.UnixMilli(answer.at(1).number())

	h.mu.Lock()
	defer h.mu.Unlock()
	for i, l := range listeners {
		p := relied[i]
		if !p.until.IsZero() && now.After(p.until) || slices.ContainsFunc(p.leases, func(lease store.LeaseID) bool { return ended[lease] }) {
			l.missLocked()
		}
	}
	spotCheckLocked(listeners)
	return pulseAnswer{epoch: answer.at(0).number(), untilExpiry: time.Duration(answer.at(2).number()) * time.Millisecond}, nil
}

// spotCheckLocked has one watch read its state, each in its turn. Nothing else would show that someone
// has changed a key by hand, as by deleting a latch.
func spotCheckLocked(listeners []*listener) {
	var oldest *listener
	for _, l := range listeners {
		if !l.patient && (oldest == nil || l.checkedAt.Before(oldest.checkedAt)) {
			oldest = l
		}
	}
	if oldest != nil && time.Since(oldest.checkedAt) >= pulseInterval {
		oldest.checkedAt = time.Now()
		oldest.missLocked()
	}
}
