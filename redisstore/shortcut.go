package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// shortcutTime is the longest that a caller can be kept from seeing that its context has ended.
const shortcutTime = 40 * time.Millisecond

// shortcut lets a caller talk to Redis on its own goroutine. The client shares the pool and the hooks of
// the store's, and gives up at ctx's deadline: in the pool, in a dial, on the socket and between retries.
// Many writes share one ctx, because a timer for each would wake the scheduler.
type shortcut struct {
	client *redis.Client
	ctx    context.Context
	cancel context.CancelFunc
	// renewAt is halfway to the deadline.
	renewAt time.Time
}

// open readies the shortcut for one write, if this client can be held to a deadline.
func (s *shortcut) open(client redis.UniversalClient) bool {
	now := time.Now()
	if now.Before(s.renewAt) {
		return true
	}
	single, ok := client.(*redis.Client)
	if !ok || !keepsDeadlines(single.Options()) {
		return false
	}
	if s.cancel != nil {
		s.cancel()
	}
	// The copy has options of its own. Its time-out is no use as the bound: it counts from a coarse
	// clock, and the server can relax it.
	s.client = single.WithTimeout(time.Second)
	s.client.Options().ContextTimeoutEnabled = true
	s.ctx, s.cancel = context.WithDeadline(context.Background(), now.Add(shortcutTime))
	s.renewAt = now.Add(shortcutTime / 2)
	return true
}

// keepsDeadlines is false if the client must set none on its sockets, or calls out with no context.
func keepsDeadlines(o *redis.Options) bool {
	return o.ReadTimeout >= 0 && o.WriteTimeout >= 0 &&
		o.Limiter == nil && o.CredentialsProvider == nil && o.StreamingCredentialsProvider == nil
}
