package redisstore_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/sdk/store"
)

// onShortcut shows act the writes that go out on their caller's goroutine. Of the scripts that these
// tests run, only those have a deadline.
func onShortcut(client redis.UniversalClient, act hook) {
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		if _, bounded := ctx.Deadline(); bounded && cmd.Name() == "evalsha" {
			return act(ctx, cmd, send)
		}
		return send(ctx, cmd)
	}))
}

// deadlineSpy notes the latest deadline for a read.
type deadlineSpy struct {
	net.Conn
	latest *atomic.Pointer[time.Time]
}

func (c deadlineSpy) SetReadDeadline(at time.Time) error {
	if !at.IsZero() {
		c.latest.Store(&at)
	}
	return c.Conn.SetReadDeadline(at)
}

func TestALoneWriteEndsWithItsContextOnASilentServer(t *testing.T) {
	t.Parallel()
	link := proxy.Start(t, redisserver.Start(t).Address)
	var readUntil atomic.Pointer[time.Time]
	client := connect(t, redis.UniversalOptions{
		Addrs: []string{link.Address}, ReadTimeout: -1, WriteTimeout: -1,
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return deadlineSpy{conn, &readUntil}, err
		},
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	onShortcut(client, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		link.Set(proxy.Silent)
		cancel()
		readUntil.Store(new(time.Time))
		err := send(ctx, cmd)
		if deadline, _ := ctx.Deadline(); readUntil.Load().After(deadline) {
			t.Errorf("the read could go on for %v past the shortcut's deadline", readUntil.Load().Sub(deadline))
		}
		return err
	})
	l := grant(t, eagerStore(t, client), "holder", time.Hour)
	defer time.AfterFunc(patience, func() { link.Set(proxy.Fault{}) }).Stop()
	defer link.Set(proxy.Fault{})
	var err error
	testenv.Eventually(t, "a write to take the shortcut", func() bool {
		_, err = l.Enqueue(ctx, exclusive(job, 1), store.EnqueueOptions{})
		return err != nil
	})
	testenv.Fails(t, err, context.Canceled)
	if client.(*redis.Client).Options().ContextTimeoutEnabled {
		t.Error("the options of the caller's client were changed")
	}
}

func TestALoneWriteWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"e", "l"} {
		client := connect(t, redis.UniversalOptions{Addrs: addresses(redisserver.Start(t))})
		var lost atomic.Bool
		onShortcut(client, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
			if err := send(ctx, cmd); err != nil || cmd.Args()[6] != action {
				return err
			}
			lost.Store(true)
			return io.EOF
		})
		s := eagerStore(t, client)
		l, id := grant(t, s, "holder", time.Hour), store.ClaimID(0)
		testenv.Eventually(t, "a reply to be lost", func() bool {
			id++
			testenv.Check(t, l.Remove(t.Context(), join(t, l, exclusive(job, id))))
			return lost.Load()
		})
		if queue, err := s.Queue(t.Context(), job); err != nil || len(queue.Claims) > 0 {
			t.Errorf("got %v and %v, want an empty queue", queue.Claims, err)
		}
	}
}

// Such a client never clears a deadline, so one would break the connection for its next user.
func TestAClientThatSetsNoDeadlinesIsGivenNone(t *testing.T) {
	t.Parallel()
	client := connect(t, redis.UniversalOptions{Addrs: addresses(redisserver.Start(t)), ReadTimeout: -2, WriteTimeout: -2})
	onShortcut(client, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		t.Error("a write took the shortcut")
		return send(ctx, cmd)
	})
	l := grant(t, eagerStore(t, client), "holder", time.Hour)
	for id := range store.ClaimID(50) {
		join(t, l, exclusive(job, id+1))
	}
}

// stall holds up one write. A store takes part by its hook.
type stall struct {
	armed         atomic.Bool
	reached, over chan struct{}
}

func (s *stall) hook(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
	if s.armed.Swap(false) {
		close(s.reached)
		<-s.over
	}
	return send(ctx, cmd)
}

// enqueue returns once c is held up. resume sends it on, and returns its error.
func (s *stall) enqueue(ctx context.Context, l store.Lease, c store.Claim) (resume func() error) {
	s.reached, s.over = make(chan struct{}), make(chan struct{})
	s.armed.Store(true)
	result := enqueueAside(ctx, l, c)
	<-s.reached
	return func() error {
		close(s.over)
		return <-result
	}
}

func enqueueAside(ctx context.Context, l store.Lease, c store.Claim) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := l.Enqueue(ctx, c, store.EnqueueOptions{})
		result <- err
	}()
	return result
}

func TestAWriteGoesOutPastAStalledBatch(t *testing.T) {
	t.Parallel()
	var stall stall
	l := grant(t, hookedStore(t, redisserver.Start(t), stall.hook), "holder", time.Hour)
	resume := stall.enqueue(t.Context(), l, exclusive(job, 1))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := l.Enqueue(ctx, exclusive(job, 2), store.EnqueueOptions{})
	if late := resume(); err != nil || !redis.HasErrorPrefix(errors.Unwrap(late), "COCO_LATE") {
		t.Errorf("got %v, and %v for the write that stalled", err, late)
	}
}

func TestARefusedEnqueueDoesNotRaiseTheHorizon(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	var stall stall
	l := grant(t, hookedStore(t, server, stall.hook), "holder", time.Hour)
	first := join(t, l, exclusive(job, 1))
	// The clock has gone back, so the next token is the last plus one.
	testenv.Check(t, server.Admin.HSet(ctx, root+"meta", "last", time.Now().Add(time.Hour).UnixMicro()).Err())
	testenv.Check(t, server.Admin.ConfigSet(ctx, "maxmemory", "1").Err())

	// The two writes gather behind the stalled one.
	resume := stall.enqueue(ctx, l, first)
	refused := enqueueAside(ctx, l, exclusive(report, 2))
	repeated, err := l.Enqueue(ctx, first, store.EnqueueOptions{Peek: true})
	testenv.Check(t, err)
	testenv.Fails(t, <-refused, store.ErrRefused, "maxmemory")
	_ = resume()

	testenv.Check(t, server.Admin.ConfigSet(ctx, "maxmemory", "0").Err())
	if next := join(t, l, exclusive(job, 3)); next.Token <= repeated.Queue.Horizon {
		t.Errorf("the token %d came after the horizon %d", next.Token, repeated.Queue.Horizon)
	}
}

func TestALateCopyOfAnAttemptThatWasTurnedAwayWritesNothing(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	var latest []any
	recorded := hookedStore(t, server, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		latest = cmd.Args()
		return send(ctx, cmd)
	})
	s := eagerStore(t, server.Admin)
	holder := grant(t, s, "holder", time.Hour)
	held := join(t, holder, exclusive(job, 1))
	_, err := grant(t, recorded, "other", time.Hour).Enqueue(ctx, exclusive(job, 1), store.EnqueueOptions{IfEmpty: true})
	testenv.Check(t, errors.Join(err, holder.Remove(ctx, held), server.Admin.Do(ctx, latest...).Err()))
	wantEmpty(t, s, job)
}

func TestAnEnqueueIsTheFirstToMeetARestoredServer(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	l := grant(t, eagerStore(t, server.Admin), "remembered", time.Hour)
	testenv.Check(t, l.Remove(t.Context(), join(t, l, exclusive(job, 1))))
	testenv.Check(t, server.Admin.Save(t.Context()).Err())
	server.Kill()
	testenv.Check(t, server.Start())
	_, err := l.Enqueue(t.Context(), exclusive(job, 2), store.EnqueueOptions{})
	testenv.Fails(t, err, store.ErrNoLease)
}
