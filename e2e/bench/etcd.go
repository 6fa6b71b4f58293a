package main

import (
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

func compareOnEtcd(ctx context.Context, p plan, members int, section time.Duration) error {
	c, err := startCluster(members)
	if err != nil {
		return err
	}
	defer c.Stop()
	p.pairHead()
	for _, s := range etcdShapes {
		s.section = section
		if err := p.pairRow(ctx, c, s.String(), s, cocoOn(c.newClient, lockCycle), c.peer(mutexCycle)); err != nil {
			return err
		}
	}
	return nil
}

func (p plan) pairHead() {
	p.tableHead("clients x goroutines", "ratio", "cycles/s", "p50 wait, ms", "p99 wait, ms", "proposals", "bytes", "allocations")
}

// pairRow prints each figure as Coco's, then the peer's.
func (p plan) pairRow(ctx context.Context, on server, row string, s shape, coco, peer contender) error {
	if !p.rows.MatchString(row) {
		return nil
	}
	results, err := compare(ctx, p, on, s, coco, peer)
	if err != nil {
		return err
	}
	a, b := results[0], results[1]
	pair := func(a, b float64) string { return figure(a) + " / " + figure(b) }
	p.tableRow(row, figure(a.rate/b.rate)+"x", pair(a.rate, b.rate), pair(a.p50, b.p50), pair(a.p99, b.p99),
		pair(a.requests, b.requests), pair(a.bytes, b.bytes), pair(a.allocations, b.allocations))
	return nil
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

func newClientOf(st store.Store, done *cleanups) (*sdk.Client, error) {
	client, err := sdk.New(st)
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
		for i := range cycles {
			session, err := concurrency.NewSession(connection)
			if err != nil {
				return nil, err
			}
			done.add(func() { _ = session.Close() })
			cycles[i] = cycleOf(session)
		}
		return cycles, nil
	}}
}

func mutexCycle(session *concurrency.Session) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		mutex := concurrency.NewMutex(session, "/peer/"+name)
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		inside()
		return mutex.Unlock(ctx)
	}
}
