package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/sdk/store"
)

// warm returns a lease that has had claim 1 in the queue.
func warm(t *testing.T, server *redisserver.Server) store.Lease {
	l := grant(t, eagerStore(t, server.Admin), "warm", time.Hour)
	testenv.Check(t, l.Remove(t.Context(), join(t, l, exclusive(job, 1))))
	return l
}

// givePass writes what a client of the first release keeps for its lease, and returns a check for it.
func givePass(t *testing.T, server *redisserver.Server, l store.Lease) (present func() bool) {
	field := fmt.Sprintf("pass:%d", l.ID())
	testenv.Check(t, server.Admin.HSet(t.Context(), root+"meta", field, 2).Err())
	return func() bool { return server.Admin.HExists(t.Context(), root+"meta", field).Val() }
}

func TestAnEnqueueMakesEveryCheck(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		upset func(*redisserver.Server, store.Lease) [][]any
		says  string
	}{
		"a deleted lease": {func(_ *redisserver.Server, l store.Lease) [][]any {
			return [][]any{{"DEL", claimsOf(l)}}
		}, "lease has ended"},
		"a lease that is due and not yet ended": {func(_ *redisserver.Server, l store.Lease) [][]any {
			return [][]any{{"ZADD", root + "leases", 1, int64(l.ID())}, {"HSET", root + "meta", "due", 1}}
		}, "lease has ended"},
		"another server": {func(*redisserver.Server, store.Lease) [][]any {
			return [][]any{{"HSET", root + "meta", "server", "master_replid:other", "process", "other"}}
		}, "lease has ended"},
		"a later format": {func(*redisserver.Server, store.Lease) [][]any {
			return [][]any{{"HSET", root + "meta", "v", 2}}
		}, "format version 2"},
		"a replica that takes writes": {func(s *redisserver.Server, _ store.Lease) [][]any {
			return [][]any{{"CONFIG", "SET", "replica-read-only", "no"}, {"REPLICAOF", "127.0.0.1", s.Number}}
		}, "READONLY"},
		"a full server": {func(*redisserver.Server, store.Lease) [][]any {
			return [][]any{{"CONFIG", "SET", "maxmemory", 1}}
		}, "maxmemory"},
		"a queue that is no list": {func(*redisserver.Server, store.Lease) [][]any {
			return [][]any{{"SET", jobQueue, "x"}}
		}, "WRONGTYPE"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, ctx := redisserver.Start(t), t.Context()
			l := warm(t, server)
			for _, command := range c.upset(server, l) {
				testenv.Check(t, server.Admin.Do(ctx, command...).Err())
			}
			if _, err := l.Enqueue(ctx, exclusive(job, 2), store.EnqueueOptions{}); !strings.Contains(fmt.Sprint(err), c.says) {
				t.Errorf("got %v, want %q", err, c.says)
			}
			if server.Admin.LLen(ctx, jobQueue).Val() > 0 || server.Admin.HExists(ctx, claimsOf(l), "2").Val() {
				t.Error("the claim was written")
			}
		})
	}
}

func TestATokenRisesThoughTheClockWentBack(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	l, last := warm(t, server), time.Now().Add(time.Hour).UnixMicro()
	testenv.Check(t, server.Admin.HSet(t.Context(), root+"meta", "last", last).Err())
	if c := join(t, l, exclusive(job, 2)); c.Token <= last {
		t.Errorf("the token %d follows %d", c.Token, last)
	}
}

// While a slot moves, the new node has meta and not yet the list of leases.
func TestNoPassOutlivesItsEpoch(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	l := warm(t, server)
	hasPass := givePass(t, server, l)
	testenv.Check(t, server.Admin.Del(ctx, root+"leases").Err())
	testenv.Check(t, server.Admin.HSet(ctx, root+"meta", "server", "master_replid:other", "process", "other").Err())
	testenv.Check(t, eagerStore(t, server.Admin).Ping(ctx))
	if hasPass() {
		t.Error("the pass is still there")
	}
	_, err := l.Enqueue(ctx, exclusive(job, 2), store.EnqueueOptions{})
	testenv.Fails(t, err, store.ErrNoLease)
}

func TestAPassGoesWithItsLease(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	l := warm(t, server)
	hasPass := givePass(t, server, l)
	testenv.Check(t, l.Close(ctx, store.Clean))
	if hasPass() {
		t.Error("the pass is still there")
	}
}

func TestAnEnqueueThatItsRemovalOvertookWritesNothing(t *testing.T) {
	t.Parallel()
	for _, repeat := range []bool{false, true} {
		server, ctx := redisserver.Start(t), t.Context()
		var delay atomic.Bool
		var delayed []any
		l := grant(t, hookedStore(t, server, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
			if delay.Swap(false) {
				delayed = cmd.Args()
				return context.DeadlineExceeded
			}
			return send(ctx, cmd)
		}), "holder", time.Hour)
		testenv.Check(t, l.Remove(ctx, join(t, l, exclusive(job, 1))))
		c, want := exclusive(job, 2), store.ErrNoClaim
		if repeat {
			c, want = join(t, l, c), nil
		}
		delay.Store(true)
		_, err := l.Enqueue(ctx, c, store.EnqueueOptions{})
		testenv.Fails(t, err, context.DeadlineExceeded)
		if err := l.Remove(ctx, c); !errors.Is(err, want) {
			t.Errorf("the removal was answered with %v, want %v", err, want)
		}
		if late := server.Admin.Do(ctx, delayed...); !strings.Contains(late.String(), "COCO_LATE") {
			t.Errorf("the late enqueue was answered with %v", late)
		}
		wantEmpty(t, eagerStore(t, server.Admin), job)
	}
}

func TestACopyOfARefusedEnqueueIsRefusedToo(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	l := grant(t, hookedStore(t, server, twice), "holder", time.Hour)
	join(t, l, exclusive(report, 1))
	testenv.Check(t, server.Admin.ConfigSet(ctx, "maxmemory", "1").Err())
	for _, ifEmpty := range []bool{false, true} {
		_, err := l.Enqueue(ctx, exclusive(job, 2), store.EnqueueOptions{IfEmpty: ifEmpty})
		testenv.Fails(t, err, store.ErrRefused, "maxmemory")
	}
}

func TestARemovalReportsADeletedLease(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	l := warm(t, server)
	c := join(t, l, exclusive(job, 2))
	testenv.Check(t, server.Admin.Del(t.Context(), claimsOf(l)).Err())
	testenv.Fails(t, l.Remove(t.Context(), c), store.ErrNoLease)
}

func TestARemovalReportsAClaimThatWasDeletedByHand(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	l := warm(t, server)
	c := join(t, l, exclusive(job, 2))
	testenv.Check(t, errors.Join(server.Admin.Del(ctx, jobQueue).Err(), server.Admin.HDel(ctx, claimsOf(l), "2").Err()))
	testenv.Fails(t, l.Remove(ctx, c), store.ErrNoClaim)
}

func TestARemovalFindsAClaimThatItsLeaseNoLongerLists(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	s := eagerStore(t, server.Admin)
	l := grant(t, s, "holder", time.Hour)
	c := join(t, l, exclusive(job, 1))
	testenv.Check(t, server.Admin.HDel(ctx, claimsOf(l), "1").Err())
	testenv.Fails(t, grant(t, s, "other", time.Hour).Remove(ctx, c), store.ErrNoClaim)
	testenv.Check(t, l.Remove(ctx, c))
	wantEmpty(t, s, job)
}

func TestAReleaseThatIsSentTwiceSucceeds(t *testing.T) {
	t.Parallel()
	s := hookedStore(t, redisserver.Start(t), twice)
	l := grant(t, s, "holder", time.Hour)
	testenv.Check(t, l.Remove(t.Context(), join(t, l, exclusive(job, 1))))
	wantEmpty(t, s, job)
}

// Each write may be answered by its second copy, and may come again after the next few.
func TestCopiesOfWritesChangeNothing(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	scripts := make(chan []any, 100)
	s := hookedStore(t, server, func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		if args := cmd.Args(); cmd.Name() == "evalsha" && len(args) > 8 && slices.Contains([]any{"e", "i", "r"}, args[7]) {
			if scripts <- args; args[5].(int64)%3 == 0 {
				_ = server.Admin.Do(context.WithoutCancel(ctx), args...)
			}
		}
		return send(ctx, cmd)
	})
	l, random := grant(t, s, "holder", time.Hour), rand.New(rand.NewPCG(7, 7))
	var queued []store.Claim
	var copies [][]any
	var lastToken int64
	for id := range store.ClaimID(600) {
		switch c := exclusive(job, id+1); {
		case random.IntN(3) < len(queued):
			i := random.IntN(len(queued))
			testenv.Check(t, l.Remove(ctx, queued[i]))
			queued = slices.Delete(queued, i, i+1)
		default:
			opts := store.EnqueueOptions{IfEmpty: random.IntN(3) == 0, Peek: random.IntN(3) == 0}
			placed, err := l.Enqueue(ctx, c, opts)
			testenv.Check(t, err)
			if keptOut := opts.IfEmpty && len(queued) > 0; keptOut != (placed.Token == 0) ||
				!keptOut && placed.Token <= lastToken || placed.First && len(queued) > 0 {
				t.Fatalf("step %d: got %+v for %+v, behind %d claims and after the token %d", id, placed, opts, len(queued), lastToken)
			}
			if c.Token = placed.Token; c.Token != 0 {
				queued, lastToken = append(queued, c), c.Token
			}
		}
		for len(scripts) > 0 {
			copies = append(copies, <-scripts)
		}
		for _, late := range copies[max(0, len(copies)-random.IntN(5)):] {
			_ = server.Admin.Do(ctx, late...)
		}

		queue, err := s.Queue(ctx, job)
		testenv.Check(t, err)
		fields := []string{"batch", "epoch", "watched"}
		for _, c := range queued {
			fields = append(fields, strconv.FormatInt(int64(c.ID), 10))
		}
		listed := server.Admin.HKeys(ctx, claimsOf(l)).Val()
		slices.Sort(fields)
		slices.Sort(listed)
		if !slices.Equal(listed, fields) || queue.Horizon < lastToken ||
			!slices.EqualFunc(queue.Claims, queued, func(a, b store.Claim) bool { return a.ID == b.ID && a.Token == b.Token }) {
			t.Fatalf("step %d: got %+v with the fields %q, want %+v", id, queue, listed, queued)
		}
	}
}
