package redisstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// listenerBacklog is the number of unread messages beyond which a listener reads the state instead.
const listenerBacklog = 1024

// hub shares one subscriber connection among a store's watches, for as long as there are any. A watch
// sends nothing while nothing changes. The hub tells it when messages may have been lost, and the
// watch makes up for that by reading.
type hub struct {
	store *Store

	mu       sync.Mutex
	channels map[string]*channel
	// waiters counts the listeners that are not patient. hurry is signalled for the first of them.
	waiters int
	hurry   chan struct{}
	// stop ends the goroutine that keeps a connection, and is nil while there is none.
	stop context.CancelFunc
	// current is nil between connections.
	current *connection
}

type channel struct {
	listeners  map[*listener]struct{}
	subscribed bool
}

// listener is the hub's side of one watch.
type listener struct {
	follower follower
	// patient marks a watch that every client always has. Such watches alone need only a slow pulse.
	patient bool
	// wake is signalled when there is news.
	wake chan struct{}

	// Guarded by hub.mu.
	news news
	// checkedAt is when the watch began, or last had a spot check.
	checkedAt time.Time
}

// news is what has come for a listener since it last looked.
type news struct {
	messages []string
	// missed says that the state must be read: the subscription has just begun, or messages may be lost.
	missed bool
	// failure ends the watch.
	failure error
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *listener) missLocked() {
	l.news.missed = true
	signal(l.wake)
}

func (h *hub) listen(name string, l *listener) (stop func()) {
	l.wake, l.checkedAt = make(chan struct{}, 1), time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		h.channels, h.hurry, h.stop = map[string]*channel{}, make(chan struct{}, 1), cancel
		go h.run(ctx, h.hurry)
	}
	c := h.channels[name]
	if c == nil {
		c = &channel{listeners: map[*listener]struct{}{}}
		h.channels[name] = c
		h.changedLocked(name)
	}
	if c.listeners[l] = struct{}{}; c.subscribed {
		l.missLocked()
	}
	if !l.patient {
		if h.waiters++; h.waiters == 1 {
			signal(h.hurry)
		}
	}
	return func() { h.leave(name, l) }
}

func (h *hub) leave(name string, l *listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !l.patient {
		h.waiters--
	}
	c := h.channels[name]
	if delete(c.listeners, l); len(c.listeners) == 0 {
		delete(h.channels, name)
		h.changedLocked(name)
	}
	if len(h.channels) == 0 {
		h.stop()
		h.stop, h.current = nil, nil
	}
}

func (h *hub) changedLocked(name string) {
	if h.current != nil {
		h.current.changed[name] = struct{}{}
		signal(h.current.wake)
	}
}

func (h *hub) take(l *listener) news {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := l.news
	l.news = news{}
	return taken
}

func (h *hub) listenersLocked() (all []*listener) {
	for _, c := range h.channels {
		all = slices.AppendSeq(all, maps.Keys(c.listeners))
	}
	return all
}

// deliver takes nil for the start of a subscription.
func (h *hub) deliver(from *connection, name string, message *string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channels[name]
	if c == nil || from != h.current {
		return
	}
	c.subscribed = c.subscribed || message == nil
	for l := range c.listeners {
		if message != nil && len(l.news.messages) < listenerBacklog {
			l.news.messages = append(l.news.messages, *message)
			signal(l.wake)
		} else {
			l.missLocked()
		}
	}
}
