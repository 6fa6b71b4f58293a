package redisstore_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/sdk/store"
)

// stall holds up one write. A store takes part by its hook.
type stall struct {
	// next, if it is set, holds up the next command.
	next atomic.Pointer[gate]
	// held is the last command that was held up.
	held []any
}

type gate struct{ reached, over chan struct{} }

func (s *stall) hook(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
	if g := s.next.Swap(nil); g != nil {
		s.held = cmd.Args()
		close(g.reached)
		<-g.over
	}
	return send(ctx, cmd)
}

// enqueue returns once c is held up. resume sends it on, and returns its error.
func (s *stall) enqueue(ctx context.Context, l store.Lease, c store.Claim) (resume func() error) {
	g := &gate{make(chan struct{}), make(chan struct{})}
	s.next.Store(g)
	result := enqueueAside(ctx, l, c)
	<-g.reached
	return func() error {
		if ctx.Err() != nil {
			defer close(g.over) // The caller leaves first, so the Redis client sends nothing.
		} else {
			close(g.over)
		}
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

func TestBatchesMayOvertakeEachOther(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	var stall stall
	l := grant(t, hookedStore(t, server, stall.hook), "holder", time.Hour)
	resume := stall.enqueue(t.Context(), l, exclusive(job, 1))
	join(t, l, exclusive(job, 2))
	join(t, l, exclusive(job, 3))
	testenv.Check(t, resume())
	if server.Admin.LLen(t.Context(), jobQueue).Val() != 3 || server.Admin.HExists(t.Context(), claimsOf(l), "gaps").Val() {
		t.Errorf("the lease has %v", server.Admin.HGetAll(t.Context(), claimsOf(l)).Val())
	}
}

// The batch in between has told the server that the enqueue is still awaited.
func TestAnEnqueueInFlightCannotLandAfterItsRemoval(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	var stall stall
	s := hookedStore(t, server, stall.hook)
	l := grant(t, s, "holder", time.Hour)
	join(t, l, exclusive(report, 1))
	hasty, giveUp := context.WithCancel(ctx)
	resume := stall.enqueue(hasty, l, exclusive(job, 2))
	join(t, l, exclusive(report, 3))
	giveUp()
	testenv.Fails(t, resume(), context.Canceled)
	testenv.Fails(t, l.Remove(ctx, exclusive(job, 2)), store.ErrNoClaim)
	testenv.Check(t, server.Admin.Do(ctx, stall.held...).Err())
	wantEmpty(t, s, job)
}

func TestABurstOnASlowLinkTakesFewScripts(t *testing.T) {
	t.Parallel()
	const callers = 5000
	link := proxy.Start(t, redisserver.Start(t).Address)
	s, scripts := countedStore(t, link.Address)
	l := grant(t, s, "holder", time.Hour)
	link.Set(proxy.Fault{Delay: 50 * time.Millisecond})
	var burst sync.WaitGroup
	for id := range store.ClaimID(callers) {
		burst.Go(func() {
			c := exclusive(numbered(int(id)), id+1)
			_, err := l.Enqueue(t.Context(), c, store.EnqueueOptions{})
			if err = errors.Join(err, l.Remove(t.Context(), c)); err != nil {
				t.Error(err)
			}
		})
	}
	burst.Wait()
	if n := scripts.Load(); n > callers/10 {
		t.Errorf("%d cycles took %d scripts", callers, n)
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

	// The two writes gather behind the stalled ones, which fill the window.
	resume, resumeOther := stall.enqueue(ctx, l, first), stall.enqueue(ctx, l, first)
	refused := enqueueAside(ctx, l, exclusive(report, 2))
	repeated, err := l.Enqueue(ctx, first, store.EnqueueOptions{Peek: true})
	testenv.Check(t, err)
	testenv.Fails(t, <-refused, store.ErrRefused, "maxmemory")
	_, _ = resume(), resumeOther()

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
