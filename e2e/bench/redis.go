package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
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
	// missedWakeUp is when rueidislock is asked again, with ten round trips more on a slow link.
	// Now and then it goes on waiting for a free lock.
	missedWakeUp = 300 * time.Millisecond
)

var redisShapes = []shape{
	{clients: 1, goroutines: 1, keys: ownKeys},
	{clients: 1, goroutines: 256, keys: ownKeys},
	{clients: 8, goroutines: 1, keys: oneKey},
	{clients: 4, goroutines: 16, keys: oneKey},
}

// redisServer is Redis in a process of its own, and the way that clients reach it.
type redisServer struct {
	*redisserver.Server
	endpoint string
	// roundTrip is what the endpoint adds.
	roundTrip time.Duration
}

func startRedis(done *cleanups) (redisServer, error) {
	started, err := redisserver.Launch(redisserver.Unsaved)
	if err != nil {
		return redisServer{}, err
	}
	done.add(started.Stop)
	return redisServer{Server: started, endpoint: started.Address}, nil
}

func (s redisServer) address() string { return s.endpoint }

func (s redisServer) bystander() string { return "redis " + s.Address + " " }

// requests includes the commands within scripts.
func (s redisServer) requests(ctx context.Context) (float64, error) {
	info, err := s.Admin.InfoMap(ctx, "stats").Result()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info["Stats"]["total_commands_processed"], 64)
}

func (s redisServer) writes(ctx context.Context) (total float64, err error) {
	info, err := s.Admin.InfoMap(ctx, "commandstats").Result()
	if err != nil {
		return 0, err
	}
	for command, stats := range info["Commandstats"] {
		if strings.HasPrefix(command, "cmdstat_eval") {
			var calls int64
			if _, err := fmt.Sscanf(stats, "calls=%d,", &calls); err != nil {
				return 0, fmt.Errorf("%s is %q: %w", command, stats, err)
			}
			total += float64(calls)
		}
	}
	return total, nil
}

func (redisServer) Compact(context.Context) error { return nil }

// redisSuite is Coco beside its peers, in each of the shapes. If roundTrip is zero, there is no relay.
type redisSuite struct{ roundTrip time.Duration }

func (r redisSuite) run(ctx context.Context, p plan) error {
	var done cleanups
	defer done.close()
	s, err := startRedis(&done)
	if err != nil {
		return err
	}
	if r.roundTrip > 0 {
		link, err := startRelay(s.address(), r.roundTrip, &done)
		if err != nil {
			return err
		}
		s.endpoint, s.roundTrip = link.address, r.roundTrip
	}
	contest := p.newContest(s, "a lock", true, "redislock", "redsync", "rueidislock")
	for _, load := range redisShapes {
		load.roundTrip = r.roundTrip
		contest.row(ctx, load.String(), load, cocoOn(s.newClient, lockCycle), s.peer("redislock", s.redislockCycle),
			s.peer("redsync", s.redsyncCycle), s.peer("rueidislock", s.rueidislockCycle), bareLock(r.roundTrip, s.bareCommit))
	}
	return cmp.Or(p.print(contest.rates, contest.waits), ctx.Err())
}

func (s redisServer) connect(done *cleanups) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.endpoint})
	done.add(func() { _ = client.Close() })
	return client
}

// openStore has default options, but for the wait that follows the server's start.
func (s redisServer) openStore(address string, done *cleanups) (inspectableStore, error) {
	s.endpoint = address
	return redisstore.New(s.connect(done), redisstore.WithoutRestartWait())
}

func (s redisServer) newClient(done *cleanups) (*sdk.Client, error) {
	st, err := s.openStore(s.endpoint, done)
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

func newRueidisLocker(address string, done *cleanups) (rueidislock.Locker, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{address}}, KeyMajority: 1, KeyValidity: defaultLease,
		// By default it gives up on each request after 20 ms, which is less than a slow link needs.
		TryNextAfter: defaultLease / 2,
	})
	if err == nil {
		done.add(locker.Close)
	}
	return locker, err
}

// rueidisTryCycle makes one attempt.
func rueidisTryCycle(address string, done *cleanups) (cycle, error) {
	locker, err := newRueidisLocker(address, done)
	return func(ctx context.Context, name string, inside func()) error {
		_, release, err := locker.TryWithContext(ctx, name)
		if err == nil {
			inside()
			release()
		}
		return err
	}, err
}

func (s redisServer) rueidislockCycle(done *cleanups) (cycle, error) {
	locker, err := newRueidisLocker(s.endpoint, done)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, name string, inside func()) error {
		for ctx.Err() == nil {
			attempt, cancel := context.WithCancel(ctx)
			impatience := time.AfterFunc(missedWakeUp+10*s.roundTrip, cancel)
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
