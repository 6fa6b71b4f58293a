package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

var etcdShapes = []shape{
	{clients: 1, goroutines: 1, keys: ownKeys},
	{clients: 1, goroutines: 256, keys: ownKeys},
	{clients: 4, goroutines: 64, keys: ownKeys},
	{clients: 1, goroutines: 256, keys: newKeys},
	{clients: 2, goroutines: 1, keys: oneKey},
	{clients: 8, goroutines: 1, keys: oneKey},
	{clients: 64, goroutines: 1, keys: oneKey},
	{clients: 4, goroutines: 16, keys: oneKey},
	{clients: 1, goroutines: 64, keys: oneKey},
}

// etcdSuite is Coco beside concurrency.Mutex and the floor, in each of the shapes.
type etcdSuite struct {
	members int
	// section is how long the lock is held.
	section time.Duration
	// roundTrip is what a relay adds. If it is zero, there is no relay.
	roundTrip time.Duration
	role      bool
}

func (e etcdSuite) run(ctx context.Context, p plan) error {
	var done cleanups
	defer done.close()
	c, err := startCluster(e.members)
	if err != nil {
		return err
	}
	done.add(c.Stop)
	if e.role {
		if err := c.useRole(ctx); err != nil {
			return err
		}
	}
	if e.roundTrip > 0 {
		link, err := startRelay(c.address(), e.roundTrip, &done)
		if err != nil {
			return err
		}
		c = c.at(link.address)
	}
	contest := p.newContest(c, "a lock", true, "concurrency.Mutex")
	commits := newTable("How many commits does a cycle take?", contest.waits.columns...)
	for _, s := range etcdShapes {
		s.section, s.roundTrip = e.section, e.roundTrip
		if r := contest.row(ctx, s.String(), s, cocoOn(c.newClient, lockCycle), c.peer(mutexCycle), bareLock(e.roundTrip, c.bareCommit)); r != nil {
			commits.add(s.String(), figure(r[0].writes), figure(r[1].writes), figure(r[2].writes))
		}
	}
	return cmp.Or(p.print(contest.rates, contest.waits, commits), ctx.Err())
}

// newClient is Coco with default options.
func (c *cluster) newClient(done *cleanups) (*sdk.Client, error) {
	connection, err := c.connect(done)
	if err != nil {
		return nil, err
	}
	return newClientOn(connection, done)
}

func newClientOn(connection *clientv3.Client, done *cleanups, opts ...etcdstore.Option) (*sdk.Client, error) {
	st, err := etcdstore.New(connection, opts...)
	if err != nil {
		return nil, err
	}
	return newClientOf(st, done)
}

func newClientOf(st store.Store, done *cleanups, opts ...sdk.Option) (*sdk.Client, error) {
	client, err := sdk.New(st, opts...)
	if err == nil {
		done.add(func() { _ = client.Close() })
	}
	return client, err
}

func cocoOn(newClient func(*cleanups) (*sdk.Client, error), cycleOf func(*sdk.Client) cycle) contender {
	return contender{"Coco", func(done *cleanups, goroutines int) ([]cycle, error) {
		client, err := newClient(done)
		return slices.Repeat([]cycle{cycleOf(client)}, goroutines), err
	}}
}

func lockCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		hold, err := client.Lock(name).Acquire(ctx)
		if err != nil {
			return err
		}
		inside()
		return hold.Release()
	}
}

// peer is etcd's concurrency package at its best: with a ready session for each goroutine.
func (c *cluster) peer(cycleOf func(*concurrency.Session) cycle) contender {
	return contender{"concurrency", func(done *cleanups, goroutines int) ([]cycle, error) {
		connection, err := c.connect(done)
		if err != nil {
			return nil, err
		}
		cycles := make([]cycle, goroutines)
		return cycles, openInParallel(goroutines, done, func(i int, done *cleanups) error {
			session, err := newSession(connection, done)
			cycles[i] = cycleOf(session)
			return err
		})
	}}
}

func newSession(connection *clientv3.Client, done *cleanups) (*concurrency.Session, error) {
	session, err := concurrency.NewSession(connection)
	if err == nil {
		done.add(func() { _ = session.Close() })
	}
	return session, err
}

// sharedMutexCycle has one session for all its callers. That is the peer's best for thousands of
// them, but it excludes nobody, so no two may use one name.
func (c *cluster) sharedMutexCycle(done *cleanups) (cycle, error) {
	connection, err := c.connect(done)
	if err != nil {
		return nil, err
	}
	session, err := newSession(connection, done)
	return mutexCycle(session), err
}

func mutexCycle(session *concurrency.Session) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		mutex := concurrency.NewMutex(session, peerPrefix+name)
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		inside()
		return mutex.Unlock(ctx)
	}
}
