package main

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk"
)

const (
	// peerRetry is how often the peers that poll try again.
	peerRetry = 5 * time.Millisecond
	// missedWakeUp is when rueidislock is asked again. Now and then it goes on waiting for a free lock.
	missedWakeUp = 300 * time.Millisecond
)

var redisShapes = []shape{
	{clients: 1, goroutines: 1, keys: ownKeys},
	{clients: 1, goroutines: 256, keys: ownKeys},
	{clients: 8, goroutines: 1, keys: oneKey},
	{clients: 4, goroutines: 16, keys: oneKey},
}

type redisServer struct{ *redisserver.Server }

func (redisServer) Compact(context.Context) error { return nil }

func (s redisServer) usage(ctx context.Context) (usage, error) {
	info, err := s.Admin.InfoMap(ctx, "stats").Result()
	if err != nil {
		return usage{}, err
	}
	commands, err := strconv.ParseFloat(info["Stats"]["total_commands_processed"], 64)
	return usage{requests: commands}, err
}

func compareOnRedis(ctx context.Context, p plan) error {
	started, err := redisserver.Launch(redisserver.Unsaved)
	if err != nil {
		return err
	}
	defer started.Stop()
	s := redisServer{started}
	contenders := []contender{
		cocoOn(s.newClient, lockCycle), s.peer("redislock", s.redislockCycle), s.peer("redsync", s.redsyncCycle), s.peer("rueidislock", s.rueidislockCycle),
	}
	p.tableHead("clients x goroutines", "library", "cycles/s", "Coco's rate is", "p50 wait, ms", "p99 wait, ms", "longest wait, ms", "commands", "allocations")
	for _, load := range redisShapes {
		if !p.rows.MatchString(load.String()) {
			continue
		}
		results, err := compare(ctx, p, s, load, contenders...)
		if err != nil {
			return err
		}
		for i, r := range results {
			p.tableRow(load.String(), contenders[i].name, figure(r.rate), figure(results[0].rate/r.rate)+"x",
				figure(r.p50), figure(r.p99), figure(r.longest), figure(r.requests), figure(r.allocations))
		}
	}
	return nil
}

func (s redisServer) connect(done *cleanups) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Address})
	done.add(func() { _ = client.Close() })
	return client
}

// newClient has default options, but for the wait that follows the server's start.
func (s redisServer) newClient(done *cleanups) (*sdk.Client, error) {
	st, err := redisstore.New(s.connect(done), redisstore.WithoutRestartWait())
	if err != nil {
		return nil, err
	}
	return newClientOf(st, done)
}

func (redisServer) peer(name string, open func(*cleanups) (cycle, error)) contender {
	return contender{name, func(done *cleanups, goroutines int) ([]cycle, error) {
		one, err := open(done)
		return slices.Repeat([]cycle{one}, goroutines), err
	}}
}

func (s redisServer) redislockCycle(done *cleanups) (cycle, error) {
	locker, options := redislock.New(s.connect(done)), &redislock.Options{RetryStrategy: redislock.LinearBackoff(peerRetry)}
	return func(ctx context.Context, name string, inside func()) error {
		lock, err := locker.Obtain(ctx, name, defaultLease, options)
		if err != nil {
			return err
		}
		inside()
		return lock.Release(ctx)
	}, nil
}

func (s redisServer) redsyncCycle(done *cleanups) (cycle, error) {
	locker := redsync.New(goredis.NewPool(s.connect(done)))
	return func(ctx context.Context, name string, inside func()) error {
		mutex := locker.NewMutex(name, redsync.WithExpiry(defaultLease), redsync.WithTries(math.MaxInt32), redsync.WithRetryDelay(peerRetry))
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		inside()
		_, err := mutex.UnlockContext(ctx)
		return err
	}, nil
}

func (s redisServer) rueidislockCycle(done *cleanups) (cycle, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{s.Address}}, KeyMajority: 1, KeyValidity: defaultLease,
	})
	if err != nil {
		return nil, err
	}
	done.add(locker.Close)
	return func(ctx context.Context, name string, inside func()) error {
		for ctx.Err() == nil {
			attempt, cancel := context.WithCancel(ctx)
			impatience := time.AfterFunc(missedWakeUp, cancel)
			_, release, err := locker.WithContext(attempt, name)
			inTime := impatience.Stop()
			if err == nil {
				if inTime {
					inside()
				}
				release()
			}
			if cancel(); inTime {
				return err
			}
		}
		return ctx.Err()
	}, nil
}
