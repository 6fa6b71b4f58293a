package redisstore_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/audience"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk/store"
)

var audienceMessage = regexp.MustCompile(`\r\nmessage\r\n\$\d+\r\n[^\r]*` + audience.Name)

// audienceConn counts the messages on the resource's channels, and the requests that mention it.
type audienceConn struct {
	net.Conn
	seen *audience.Traffic
	// unmatched is what has been read since the last such message, as one may come in two reads.
	unmatched []byte
}

func (c *audienceConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.unmatched = append(c.unmatched, p[:n]...)
	if found := audienceMessage.FindAllIndex(c.unmatched, -1); found != nil {
		c.seen.Events.Add(int64(len(found)))
		c.unmatched = c.unmatched[found[len(found)-1][1]:]
	}
	return n, err
}

func (c *audienceConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(audience.Name)) && !bytes.Contains(p, []byte("subscribe")) {
		c.seen.Requests.Add(1)
	}
	return c.Conn.Write(p)
}

func TestAChangeCostsEachListenerOneEvent(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	audience.Run(t, func(t *testing.T, prefix string, seen *audience.Traffic) store.Store {
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &audienceConn{Conn: conn, seen: seen}, nil
		}
		return newStore(t, connect(t, redis.UniversalOptions{Addrs: addresses(server), Dialer: dial}),
			redisstore.WithPrefix(prefix), redisstore.WithoutRestartWait(), redisstore.WithMaxLease(time.Hour))
	})
}

func TestPartsThatComeTogetherShareScripts(t *testing.T) {
	t.Parallel()
	const goroutines, each = 100, 5
	link := proxy.Start(t, redisserver.Start(t).Address)
	link.Set(proxy.Fault{Delay: 5 * time.Millisecond})
	s, scripts := countedStore(t, link.Address)
	l, err := s.CreateLatch(t.Context(), "job", goroutines*each+1, time.Hour)
	testenv.Check(t, err)
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			for j := range each {
				if _, err := s.CountDown(t.Context(), l, fmt.Sprint(i, "/", j)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if l, err = s.ReadLatch(t.Context(), "job"); err != nil || l.Remaining != 1 || scripts.Load() > goroutines*each/5 {
		t.Errorf("%d scripts left %+v (%v), want at most one for five parts, and one part to come", scripts.Load(), l, err)
	}
}
