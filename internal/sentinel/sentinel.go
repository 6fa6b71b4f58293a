// Package sentinel has a failover client that can ask its sentinels who the master is.
package sentinel

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// forgetAfter is how long the connections to a sentinel are kept when nobody names it any more.
	forgetAfter = 10 * time.Minute
	bufferSize  = 4096
)

// Client is go-redis's failover client, which keeps its sentinels to itself, and a way to reach them.
type Client struct {
	*redis.Client
	options redis.FailoverOptions

	mu sync.Mutex
	// peers go by address. The map is nil once the client is closed.
	peers map[string]*peer
}

type peer struct {
	*redis.Client
	usedAt time.Time
}

// NewClient is like [redis.NewFailoverClient].
func NewClient(options *redis.FailoverOptions) *Client {
	c := &Client{Client: redis.NewFailoverClient(options), options: *options, peers: map[string]*peer{}}
	c.options.SentinelAddrs = slices.Compact(slices.Sorted(slices.Values(options.SentinelAddrs)))
	return c
}

// Close also closes the connections to the sentinels.
func (c *Client) Close() error {
	c.mu.Lock()
	for _, p := range c.peers {
		_ = p.Close()
	}
	c.peers = nil
	c.mu.Unlock()
	return c.Client.Close()
}

// Poll is what the sentinels say of one server.
type Poll struct {
	// For counts the sentinels that take it for the master, and see nothing wrong with it.
	For int
	// Sentinels and Replicas are the most that any of them knows of, whether those are up or not.
	Sentinels, Replicas int
	// Failure is why some sentinel gave no answer.
	Failure error
}

// Won reports whether a majority is for the server. A failover needs a majority too, so none has happened.
func (p Poll) Won() bool { return p.For > p.Sentinels/2 }

// Poll asks about the server with this run id. It asks the sentinels that the client was given and those
// that they name, and returns when the server has won, all have answered or ctx has ended.
func (c *Client) Poll(ctx context.Context, runID string) Poll {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, asked, waiting := make(chan answer), map[string]bool{}, 0
	askAll := func(addresses []string) {
		for _, address := range addresses {
			if !asked[address] {
				asked[address], waiting = true, waiting+1
				go func() {
					select {
					case answers <- c.ask(ctx, address):
					case <-ctx.Done():
					}
				}()
			}
		}
	}
	// One sentinel may have several addresses, so votes go by its id.
	poll, voters := Poll{Sentinels: len(c.options.SentinelAddrs)}, map[string]bool{}
	for askAll(c.options.SentinelAddrs); waiting > 0; waiting-- {
		select {
		case a := <-answers:
			if a.err != nil {
				poll.Failure = a.err
				continue
			}
			// Any other flag is a doubt, such as s_down or failover_in_progress.
			if a.master["runid"] == runID && a.master["flags"] == "master" {
				voters[a.id] = true
			}
			replicas, _ := strconv.Atoi(a.master["num-slaves"])
			poll.For, poll.Sentinels, poll.Replicas = len(voters), max(poll.Sentinels, 1+len(a.others)), max(poll.Replicas, replicas)
			if poll.Won() {
				return poll
			}
			askAll(a.others)
		case <-ctx.Done():
			poll.Failure = errors.Join(poll.Failure, ctx.Err())
			return poll
		}
	}
	return poll
}

type answer struct {
	id     string
	master map[string]string
	// others are the addresses of the other sentinels.
	others []string
	err    error
}

func (c *Client) ask(ctx context.Context, address string) answer {
	p := c.peer(address)
	if p == nil {
		return answer{err: redis.ErrClosed}
	}
	id := redis.NewStringCmd(ctx, "sentinel", "myid")
	master := redis.NewMapStringStringCmd(ctx, "sentinel", "master", c.options.MasterName)
	others := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", c.options.MasterName)
	_, err := p.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, id, master, others) })
	a := answer{id: id.Val(), master: master.Val(), err: err}
	for _, other := range others.Val() {
		a.others = append(a.others, net.JoinHostPort(other["ip"], other["port"]))
	}
	return a
}

// peer returns nil if the client is closed.
func (c *Client) peer(address string) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers == nil {
		return nil
	}
	for address, p := range c.peers {
		if time.Since(p.usedAt) > forgetAfter {
			_ = p.Close()
			delete(c.peers, address)
		}
	}
	p, o := c.peers[address], &c.options
	if p == nil {
		p = &peer{Client: redis.NewClient(&redis.Options{
			Addr: address, Dialer: o.Dialer, DialTimeout: o.DialTimeout, TLSConfig: o.TLSConfig, OnConnect: o.OnConnect, ClientName: o.ClientName,
			Username: o.SentinelUsername, Password: o.SentinelPassword, AuthEmptyPassword: o.SentinelAuthEmptyPassword,
			Protocol: o.Protocol, ReadBufferSize: bufferSize, WriteBufferSize: bufferSize, PipelinePoolSize: -1,
			MaxRetries: 1, DialerRetries: 1, ContextTimeoutEnabled: true,
			DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		})}
		c.peers[address] = p
	}
	p.usedAt = time.Now()
	return p
}
