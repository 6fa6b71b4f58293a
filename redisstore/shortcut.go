package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// shortcutTime is about the longest that a caller is kept from seeing that its context has ended.
const shortcutTime = 40 * time.Millisecond

// shortcut lets a caller talk to Redis on its own goroutine. The client shares the pool and the hooks of
// the store's, and gives up at ctx's deadline: in the pool, in a dial, on the socket and between retries.
// Many writes share one ctx, because a timer for each would wake the scheduler. Only the deadline is a write's own.
type shortcut struct {
	client *redis.Client
	ctx    context.Context
	cancel context.CancelFunc
	// renewAt is halfway to the deadline.
	renewAt time.Time
}

// contextAt returns the context for a write that begins now. A timer that becomes the first one due
// wakes another thread. So each deadline is later than the last, and the next timer is set before the last is stopped.
func (s *shortcut) contextAt(now time.Time) context.Context {
	deadline := now.Add(shortcutTime)
	if !now.Before(s.renewAt) {
		ctx, cancel := context.WithDeadline(context.Background(), deadline.Add(-time.Millisecond))
		if s.cancel != nil {
			s.cancel()
		}
		s.ctx, s.cancel, s.renewAt = ctx, cancel, now.Add(shortcutTime/2)
	}
	return socketDeadline{s.ctx, deadline}
}

// socketDeadline is a context that ends some time before the deadline which it gives.
type socketDeadline struct {
	context.Context
	deadline time.Time
}

func (c socketDeadline) Deadline() (time.Time, bool) { return c.deadline, true }

// shortcutClient returns nil unless client can be held to a deadline. It may wait for a connection's handshake.
func shortcutClient(client redis.UniversalClient) *redis.Client {
	single, ok := client.(*redis.Client)
	if !ok || !keepsDeadlines(single.Options()) {
		return nil
	}
	// The copy's time-out is no use as the bound: it counts from a coarse clock, and the server can relax it.
	copied := single.WithTimeout(time.Second)
	// go-redis does not promise that a copy's options are its own, nor that they can be changed.
	if copied.Options() == single.Options() {
		return nil
	}
	if copied.Options().ContextTimeoutEnabled = true; !copied.Options().ContextTimeoutEnabled {
		return nil
	}
	return copied
}

// keepsDeadlines is false if the client must set none on its sockets, or calls out for a connection.
func keepsDeadlines(o *redis.Options) bool {
	return o.ReadTimeout >= 0 && o.WriteTimeout >= 0 &&
		o.Limiter == nil && o.CredentialsProvider == nil && o.CredentialsProviderContext == nil && o.StreamingCredentialsProvider == nil
}
