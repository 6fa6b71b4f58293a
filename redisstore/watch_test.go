package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk/store"
)

// watches follow numbered locks.
type watches struct {
	// started and emptied count the watches that have reported at all, and that have reported no claim.
	started, emptied atomic.Int64
	failures         chan error
	stop             func()
}

// watchMany returns once each of n watches has reported. Each queue must have one claim.
func watchMany(t *testing.T, s *redisstore.Store, n int) *watches {
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	w := &watches{failures: make(chan error, n), stop: func() { cancel(); all.Wait() }}
	t.Cleanup(w.stop)
	for i := range n {
		var start, empty sync.Once
		all.Go(func() {
			w.failures <- s.WatchQueue(ctx, numbered(i), func(change store.Change) {
				start.Do(func() { w.started.Add(1) })
				if len(change.Left) > 0 || change.Reset && len(change.Joined) == 0 {
					empty.Do(func() { w.emptied.Add(1) })
				}
			})
		})
	}
	testenv.Eventually(t, "the watches to start", func() bool { return w.started.Load() == int64(n) })
	return w
}

func subscriptions(t *testing.T, server *redisserver.Server) int {
	return len(server.Admin.PubSubChannels(t.Context(), "*queue:*").Val())
}

func calls(t *testing.T, server *redisserver.Server, command string) (n int) {
	_, _ = fmt.Sscanf(server.Admin.InfoMap(t.Context(), "commandstats").Val()["Commandstats"]["cmdstat_"+command], "calls=%d", &n)
	return n
}

func TestWaitingCostsNoTrafficForEachName(t *testing.T) {
	t.Parallel()
	const names = 1000
	server := redisserver.Start(t)
	holder := grant(t, eagerStore(t, server.Admin), "holder", time.Hour)
	joinMany(t, holder, names)
	link := proxy.Start(t, server.Address)
	link.Set(proxy.Fault{Delay: 10 * time.Millisecond})
	s, scripts := countedStore(t, link.Address)
	w := watchMany(t, s, names)
	// A watch reads when it opens, and again when its subscription stands, unless it stood by then.
	testenv.Eventually(t, "the subscriptions", func() bool { return subscriptions(t, server) == names })
	heartbeats := calls(t, server, "publish")
	testenv.Eventually(t, "three heartbeats", func() bool { return calls(t, server, "publish") >= heartbeats+3 })
	if reads := calls(t, server, "lrange"); reads > 2*names+names/10 || scripts.Load() > names/4 {
		t.Errorf("%d quiet watches read %d queues in %d scripts", names, reads, scripts.Load())
	}

	testenv.Check(t, holder.Close(t.Context(), store.Clean))
	testenv.Eventually(t, "every watch to hear", func() bool { return w.emptied.Load() == names })
	w.stop()
	testenv.Eventually(t, "the subscriptions to end", func() bool { return subscriptions(t, server) == 0 })
}

func TestWatchesSeeALeaseThatEndsWithNoMessage(t *testing.T) {
	t.Parallel()
	// Spot checks alone would take longer than the test's patience.
	const names = 300
	for name, end := range map[string]func(store.Lease) [][]any{
		"expiry": func(l store.Lease) [][]any {
			return [][]any{{"ZADD", root + "leases", 1, int64(l.ID())}, {"HSET", root + "meta", "due", 1}}
		},
		"a deleted lease": func(l store.Lease) [][]any { return [][]any{{"DEL", claimsOf(l)}} },
		"FLUSHALL":        func(store.Lease) [][]any { return [][]any{{"FLUSHALL"}} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redisserver.Start(t)
			s := eagerStore(t, server.Admin)
			holder := grant(t, s, "holder", time.Hour)
			joinMany(t, holder, names)
			w := watchMany(t, s, names)
			for _, command := range end(holder) {
				testenv.Check(t, server.Admin.Do(t.Context(), command...).Err())
			}
			testenv.Eventually(t, "every watch to hear", func() bool { return w.emptied.Load() == names })
		})
	}
}

func TestAWatchSeesAKeyThatWasDeletedByHand(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	s := eagerStore(t, server.Admin)
	latch, err := s.CreateLatch(t.Context(), "job", 1, time.Hour)
	testenv.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	testenv.Fails(t, s.WatchLatch(ctx, latch, func(store.Latch) { server.Admin.Del(ctx, root+"latch:job") }), store.ErrNoLatch)
}

func TestAWatchEndsWhenTheServerGoesSilent(t *testing.T) {
	t.Parallel()
	link := proxy.Start(t, redisserver.Start(t).Address)
	s := eagerStore(t, connect(t, redis.UniversalOptions{Addrs: []string{link.Address}, ReadTimeout: -1}))
	w := watchMany(t, s, 1)
	link.Set(proxy.Silent)
	if err := <-w.failures; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the watch ended with %v", err)
	}
}

// deafConn hears nothing once it has subscribed and deaf is set.
type deafConn struct {
	net.Conn
	subscribed atomic.Bool
	deaf       *atomic.Bool
}

func (c *deafConn) Write(b []byte) (int, error) {
	c.subscribed.CompareAndSwap(false, bytes.Contains(b, []byte("subscribe")) && !c.deaf.Load())
	return c.Conn.Write(b)
}

func (c *deafConn) Read(b []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(b); err != nil || !c.subscribed.Load() || !c.deaf.Load() {
			return n, err
		}
	}
}

func TestWatchesMoveOffASubscriberConnectionThatIsSilent(t *testing.T) {
	t.Parallel()
	const names = 300
	server := redisserver.Start(t)
	holder := grant(t, eagerStore(t, server.Admin), "holder", time.Hour)
	joinMany(t, holder, names)
	var deaf atomic.Bool
	w := watchMany(t, eagerStore(t, connect(t, redis.UniversalOptions{
		Addrs: addresses(server),
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return &deafConn{Conn: conn, deaf: &deaf}, err
		},
	})), names)
	testenv.Eventually(t, "the subscriptions", func() bool { return subscriptions(t, server) == names })
	deaf.Store(true)
	// The holder's lease lives on, so only the missing echo can show that something is wrong.
	for i := range names {
		testenv.Check(t, holder.Remove(t.Context(), exclusive(numbered(i), store.ClaimID(i+1))))
	}
	testenv.Eventually(t, "every watch to hear", func() bool { return w.emptied.Load() == names })
}
