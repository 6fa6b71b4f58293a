package redisstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// listenerBacklog is the number of unread messages beyond which a watch reads its state instead.
const listenerBacklog = 1024

// hub shares one subscriber connection among a store's watches, for as long as there are any.
//
// A watch sends no request while nothing changes. Redis drops messages when a connection breaks, so
// the hub tells a watch whenever it may have missed some, and the watch then reads its state again.
type hub struct {
	store *Store

	mu       sync.Mutex
	channels map[string]*channel
	// stop ends the goroutine that keeps a connection open. It is nil while there are no channels.
	stop context.CancelFunc
	// current is nil between connections.
	current *connection
}

type channel struct {
	listeners map[*listener]struct{}
	// subscribed says that the server has confirmed the subscription on the current connection.
	subscribed bool
}

// listener is the hub's side of one watch.
type listener struct {
	follower follower
	channels []string
	// background marks a watch that no caller waits on. While a store has no others, its heartbeat is slow.
	background bool
	// wake is signalled when the inbox changes.
	wake chan struct{}

	// These fields are guarded by hub.mu.
	inbox inbox
	// checkedAt is when the watch began, or last had a spot check.
	checkedAt time.Time
}

// inbox is what has come for a listener since its watch last looked.
type inbox struct {
	messages []string
	// mustRead says that the subscription has just begun, or that messages may have been lost.
	mustRead bool
	// failure ends the watch.
	failure error
}

// signal never blocks. The channel has room for one signal, which stands for any number of them.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *listener) requestReadLocked() {
	l.inbox.mustRead = true
	signal(l.wake)
}

func (h *hub) addListener(l *listener) {
	l.wake, l.checkedAt = make(chan struct{}, 1), time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stop == nil {
		ctx, cancel := context.WithCancel(context.Background())
		h.channels, h.stop = map[string]*channel{}, cancel
		go h.stayConnected(ctx)
	}
	for _, name := range l.channels {
		c := h.channels[name]
		if c == nil {
			c = &channel{listeners: map[*listener]struct{}{}}
			h.channels[name] = c
			h.noteChangeLocked(name)
		}
		c.listeners[l] = struct{}{}
	}
	if h.subscribedLocked(l) {
		l.requestReadLocked()
	}
	if !l.background && h.current != nil {
		signal(h.current.waiting)
	}
}

// subscribedLocked reports whether the server has confirmed all of a listener's channels.
func (h *hub) subscribedLocked(l *listener) bool {
	return !slices.ContainsFunc(l.channels, func(name string) bool { return !h.channels[name].subscribed })
}

func (h *hub) removeListener(l *listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range l.channels {
		c := h.channels[name]
		if delete(c.listeners, l); len(c.listeners) == 0 {
			delete(h.channels, name)
			h.noteChangeLocked(name)
		}
	}
	if len(h.channels) == 0 {
		h.stop()
		h.stop, h.current = nil, nil
	}
}

// noteChangeLocked has the connection subscribe to a channel that is new, or leave one that has gone.
func (h *hub) noteChangeLocked(name string) {
	if h.current != nil {
		h.current.changed[name] = struct{}{}
		signal(h.current.wake)
	}
}

func (h *hub) takeInbox(l *listener) inbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := l.inbox
	l.inbox = inbox{}
	return taken
}

func (h *hub) listeners() []*listener {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := map[*listener]struct{}{}
	for _, c := range h.channels {
		maps.Copy(all, c.listeners)
	}
	return slices.Collect(maps.Keys(all))
}

// deliver passes a message to a channel's listeners. A nil message says that the subscription has begun.
func (h *hub) deliver(from *connection, name string, message *string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channels[name]
	if c == nil || from != h.current {
		return
	}
	c.subscribed = c.subscribed || message == nil
	for l := range c.listeners {
		if message != nil && len(l.inbox.messages) < listenerBacklog {
			l.inbox.messages = append(l.inbox.messages, *message)
			signal(l.wake)
		} else if message != nil || h.subscribedLocked(l) {
			l.requestReadLocked()
		}
	}
}
