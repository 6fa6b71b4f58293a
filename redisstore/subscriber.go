package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	firstReconnectPause = 20 * time.Millisecond
	// lastReconnectPause is also how often the watches read while there is no subscription.
	lastReconnectPause = time.Second
)

// connection is one subscriber connection of a hub.
type connection struct {
	hub *hub
	// echo is a channel of its own. heard is signalled when the subscription to it stands, and for each message there.
	echo  string
	heard chan struct{}

	// changed is guarded by hub.mu. It has the channels that gained their first listener or lost their
	// last, and wake is signalled for each.
	changed map[string]struct{}
	wake    chan struct{}
}

// run keeps a connection until ctx ends.
func (h *hub) run(ctx context.Context, hurry <-chan struct{}) {
	for pause := firstReconnectPause; ; pause = min(2*pause, lastReconnectPause) {
		c := &connection{
			hub: h, echo: echoDir + decimal(newID()), heard: make(chan struct{}, 1), changed: map[string]struct{}{}, wake: make(chan struct{}, 1),
		}
		if !h.adopt(ctx, c) {
			return
		}
		began := time.Now()
		alive, broken := context.WithCancel(ctx)
		go c.subscribe(alive, broken)
		failure := c.check(alive, hurry)
		broken()
		h.drop(c, failure)
		if time.Since(began) > lastReconnectPause {
			pause = firstReconnectPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// adopt reports false if ctx has ended, as the hub may have another goroutine by now.
func (h *hub) adopt(ctx context.Context, c *connection) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	h.current = c
	for name := range h.channels {
		h.changedLocked(name)
	}
	return true
}

// drop has every watch read its state, or ends them all if there is a failure.
func (h *hub) drop(c *connection, failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != c {
		return
	}
	h.current = nil
	for _, channel := range h.channels {
		channel.subscribed = false
		for l := range channel.listeners {
			if l.missLocked(); failure != nil {
				l.news.failure = failure
			}
		}
	}
}

// subscribe keeps the subscriptions in step with the listeners until ctx ends. It never waits for a
// confirmation, so any number of channels cost one round trip.
func (c *connection) subscribe(ctx context.Context, broken func()) {
	defer broken()
	s := c.hub.store
	master, err := s.master(ctx, s.link.shared)
	if err != nil {
		return
	}
	subscriber := master.Subscribe(ctx)
	defer subscriber.Close()
	if subscriber.Subscribe(ctx, s.channels+c.echo) != nil {
		return
	}
	go func() {
		defer broken()
		c.receive(ctx, subscriber)
	}()
	for {
		select {
		case <-c.wake:
		case <-ctx.Done():
			return
		}
		added, dropped := c.takeChanges()
		if len(added) > 0 && subscriber.Subscribe(ctx, added...) != nil || len(dropped) > 0 && subscriber.Unsubscribe(ctx, dropped...) != nil {
			return
		}
	}
}

func (c *connection) takeChanges() (added, dropped []string) {
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for name := range c.changed {
		if h.channels[name] != nil {
			added = append(added, name)
		} else {
			dropped = append(dropped, name)
		}
	}
	c.changed = map[string]struct{}{}
	return added, dropped
}

// receive returns when the connection fails or is closed.
func (c *connection) receive(ctx context.Context, subscriber *redis.PubSub) {
	echo := c.hub.store.channels + c.echo
	deliver := func(channel string, message *string) {
		if channel == echo {
			signal(c.heard)
		} else {
			c.hub.deliver(c, channel, message)
		}
	}
	for {
		event, err := subscriber.Receive(ctx)
		if err != nil {
			return
		}
		switch event := event.(type) {
		case *redis.Message:
			deliver(event.Channel, &event.Payload)
		case *redis.Subscription:
			if event.Kind == "subscribe" {
				deliver(event.Channel, nil)
			}
		}
	}
}
