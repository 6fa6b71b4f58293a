package redisstore

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

const listenerBacklog = 256

// hub shares one subscriber connection among a store's watches, for as long as there are any. It
// promises nothing: messages can be lost, and a listener makes up for that by reading.
type hub struct {
	client redis.UniversalClient

	mu       sync.Mutex
	channels map[string]*channel
	// changed has the channels that gained their first listener or lost their last. wake is nil
	// while no goroutine runs.
	changed map[string]struct{}
	wake    chan struct{}
}

type channel struct {
	listeners  map[*listener]struct{}
	subscribed bool
}

type listener struct {
	messages chan string
	// missed is signalled once the subscription stands, and whenever messages are known to be lost.
	missed chan struct{}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (h *hub) listen(name string) (_ *listener, stop func()) {
	l := &listener{make(chan string, listenerBacklog), make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channels[name]
	if h.wake == nil {
		h.channels, h.changed, h.wake = map[string]*channel{}, map[string]struct{}{}, make(chan struct{}, 1)
		go h.run(name, h.wake)
	} else if c == nil {
		h.change(name)
	}
	if c == nil {
		c = &channel{listeners: map[*listener]struct{}{}}
		h.channels[name] = c
	}
	if c.listeners[l] = struct{}{}; c.subscribed {
		signal(l.missed)
	}
	return l, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(c.listeners, l); len(c.listeners) == 0 {
			delete(h.channels, name)
			h.change(name)
		}
	}
}

func (h *hub) change(name string) {
	h.changed[name] = struct{}{}
	signal(h.wake)
}

// run starts with a channel, by which a Cluster client picks the node. The Redis client reconnects
// and subscribes again by itself.
func (h *hub) run(first string, wake <-chan struct{}) {
	ctx := context.Background()
	subscriber := h.client.Subscribe(ctx, first)
	incoming := subscriber.ChannelWithSubscriptions()
	for {
		select {
		case event, open := <-incoming:
			switch event := event.(type) {
			case *redis.Message:
				h.deliver(event.Channel, &event.Payload)
			case *redis.Subscription:
				if event.Kind == "subscribe" {
					h.deliver(event.Channel, nil)
				}
			}
			if !open {
				incoming = nil
			}
		case <-wake:
			added, dropped, idle := h.takeChanges()
			if idle {
				_ = subscriber.Close()
				for open := incoming != nil; open; {
					_, open = <-incoming
				}
				return
			}
			if len(added) > 0 {
				_ = subscriber.Subscribe(ctx, added...)
			}
			if len(dropped) > 0 {
				_ = subscriber.Unsubscribe(ctx, dropped...)
			}
		}
	}
}

func (h *hub) takeChanges() (added, dropped []string, idle bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name := range h.changed {
		if h.channels[name] != nil {
			added = append(added, name)
		} else {
			dropped = append(dropped, name)
		}
	}
	clear(h.changed)
	if idle = len(h.channels) == 0; idle {
		h.wake = nil
	}
	return added, dropped, idle
}

// deliver takes nil for the start of a subscription.
func (h *hub) deliver(name string, message *string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channels[name]
	if c == nil {
		return
	}
	c.subscribed = c.subscribed || message == nil
	for l := range c.listeners {
		if message != nil && len(l.messages) < cap(l.messages) {
			l.messages <- *message
		} else {
			signal(l.missed)
		}
	}
}
