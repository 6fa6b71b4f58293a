package redisstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/sentinel"
	"github.com/coco/coco/sdk/store"
)

// maxHedgeDelay is the longest that a renewal waits for the application's client before it also tries the spare.
const maxHedgeDelay = 500 * time.Millisecond

var errSpareClosed = errors.New("the spare connection was closed with the last lease")

// link is the store's way to the server. That is the application's client, with its hooks, for as
// long as it works. But the application can fill its pool with blocking commands, and the pool can be
// full of dead connections. So a renewal that is not answered soon also goes through a spare client
// of the store's own. If only the spare answers, every script takes it until the next renewal: a lease
// that is renewed while its releases cannot get through would block others for good.
type link struct {
	// shared is the application's client.
	shared             redis.UniversalClient
	database, poolSize int
	newSpare           func() redis.UniversalClient
	// failsOver says that the client follows a change of master. sentinels is nil unless it can ask them.
	failsOver bool
	sentinels *sentinel.Client

	mu sync.Mutex
	// spare is made when it is first needed, and closed with the last of the leases.
	spare    redis.UniversalClient
	leases   int
	useSpare bool
}

// client returns the client through which scripts go now.
func (l *link) client() redis.UniversalClient {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.useSpare {
		return l.spare
	}
	return l.shared
}

func (l *link) addLease() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leases++
}

func (l *link) dropLease() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leases--; l.leases == 0 && l.spare != nil {
		_ = l.spare.Close()
		l.spare, l.useSpare = nil, false
	}
}

// openSpare makes the spare client if there is none. It returns nil if there is no lease, as nothing would close it.
func (l *link) openSpare() redis.UniversalClient {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spare == nil && l.leases > 0 {
		l.spare = l.newSpare()
	}
	return l.spare
}

// hedge makes an attempt through the shared client, and one through the spare as well if the first
// fails or takes longer than delay. It returns the first answer, or else the shared client's failure.
// Later scripts go through the client that gave the answer.
func (l *link) hedge(ctx context.Context, delay time.Duration, attempt func(context.Context, redis.UniversalClient) error) error {
	if err := ctx.Err(); err != nil {
		return wrapError(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		client redis.UniversalClient
		err    error
	}
	results, running := make(chan result, 2), 0
	start := func(client redis.UniversalClient) {
		if client != nil {
			running++
			go func() { results <- result{client, attempt(ctx, client)} }()
		}
	}
	start(l.shared)
	timer := time.NewTimer(delay)
	defer timer.Stop()
	var failure error
	for running > 0 {
		select {
		case <-timer.C:
			start(l.openSpare())
		case r := <-results:
			// A refusal counts as an answer only from the shared client. The spare lacks its hooks, which may be what logs it in.
			if r.err == nil || errors.Is(r.err, store.ErrNoLease) || r.client == l.shared && errors.Is(r.err, store.ErrRefused) {
				l.routeThrough(r.client)
				return r.err
			}
			if running--; r.client == l.shared {
				failure = r.err
			}
			if timer.Stop() {
				start(l.openSpare())
			}
		case <-ctx.Done():
			return wrapError(ctx.Err())
		}
	}
	return failure
}

func (l *link) routeThrough(client redis.UniversalClient) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.useSpare = client == l.spare
}

// master returns the part of client that is connected to the server which has the store's keys.
func (s *Store) master(ctx context.Context, client redis.UniversalClient) (*redis.Client, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		node, err := cluster.MasterForKey(ctx, s.meta[0])
		return node, wrapError(err)
	}
	return client.(*redis.Client), nil
}
