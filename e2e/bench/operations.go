package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/coco/coco/sdk"
)

// operation is one use of the public API by a lone caller.
type operation struct {
	name  string
	floor floor
	// prepare does what the clock must not see, and returns the operation itself. It is called for each run.
	prepare func(ctx context.Context, c *caller) (run func() error, err error)
	// etcdOnly marks a peer's operation.
	etcdOnly bool
}

// floor is the least that an operation can cost, whoever implements it.
type floor struct {
	commits, scripts, etcdTrips, redisTrips int
	reason                                  string
}

var (
	inAndOut  = floor{2, 2, 2, 2, "One write to enter and one to leave"}
	oneRead   = floor{0, 1, 1, 1, "One read"}
	firstHold = floor{2, 1, 2, 1, "A lease and a claim, which etcd cannot write in one request"}
)

var operations = []operation{
	{name: "Lock cycle", floor: inAndOut, prepare: cycleOnce(lockCycle)},
	{name: "Attempt with no wait, won", floor: inAndOut, prepare: cycleOnce(doCycle)},
	{name: "Attempt with no wait, turned away", floor: oneRead, prepare: turnedAway},
	{name: "Semaphore cycle", floor: inAndOut, prepare: cycleOnce(permitCycle(20, sdk.Forever))},
	{name: "Read cycle", floor: inAndOut, prepare: cycleOnce(readCycle)},
	{name: "Election term", floor: inAndOut, prepare: cycleOnce(leadCycle)},
	{name: "MultiLock of 5 free names", floor: inAndOut, prepare: multiLockOf(5)},
	{name: "MultiLock of 1,000 free names", floor: floor{16, 2, 2, 2, "All at once each way, with 128 writes to an etcd transaction"}, prepare: multiLockOf(1000)},
	{name: "Once, a new run", floor: floor{2, 2, 2, 2, "One write to enter, and one to record the run and leave"}, prepare: newRun},
	{name: "Once, a finished run", floor: oneRead, prepare: finishedRun},
	{name: "Latch part", floor: floor{1, 1, 1, 1, "One write"}, prepare: latchPart},
	{name: "Status", floor: oneRead, prepare: cycleOnce(statusCycle)},
	{name: "A new client's first acquisition", floor: firstHold, prepare: firstAcquisition},
	{name: "The same for concurrency.Mutex and a new session", floor: firstHold, prepare: firstMutex, etcdOnly: true},
}

type preparation = func(context.Context, *caller) (func() error, error)

func noWork(context.Context) error { return nil }

func cycleOnce(cycleOf func(*sdk.Client) cycle) preparation {
	return func(ctx context.Context, c *caller) (func() error, error) {
		return func() error { return cycleOf(c.client)(ctx, c.name, func() {}) }, nil
	}
}

func turnedAway(ctx context.Context, c *caller) (func() error, error) {
	hold, err := c.rival.Lock(c.name).Acquire(ctx)
	if err != nil {
		return nil, err
	}
	c.afterRun.add(func() { _ = hold.Release() })
	return func() error {
		ran, err := c.client.Lock(c.name).TryDo(ctx, 0, noWork)
		if ran {
			return errOverlap
		}
		return err
	}, nil
}

func multiLockOf(n int) preparation {
	return func(ctx context.Context, c *caller) (func() error, error) {
		names := make([]string, c.sized(n))
		for i := range names {
			names[i] = fmt.Sprint(c.name, "/", i)
		}
		return func() error { return c.client.MultiLock(names, sdk.WithWait(sdk.Forever)).Do(ctx, noWork) }, nil
	}
}

// runOnce fails unless Once runs its function, or leaves it out, as expected.
func runOnce(ctx context.Context, client *sdk.Client, name, run string, expected bool) error {
	ran, err := client.Once(ctx, name, run, noWork)
	if err == nil && ran != expected {
		return fmt.Errorf("the run reported ran = %v", ran)
	}
	return err
}

func newRun(ctx context.Context, c *caller) (func() error, error) {
	return func() error { return runOnce(ctx, c.client, c.name, freshName("run"), true) }, nil
}

// finishedRun asks about a run that another client finished, so the caller cannot know of it.
func finishedRun(ctx context.Context, c *caller) (func() error, error) {
	run := freshName("run")
	return func() error { return runOnce(ctx, c.client, c.name, run, false) }, runOnce(ctx, c.rival, c.name, run, true)
}

// endlessLatch has a count that no run reaches.
func endlessLatch(ctx context.Context, c *caller) (*sdk.Latch, error) {
	return c.client.Latch(ctx, c.name, endless, time.Hour)
}

const endless = 1_000_000

func latchPart(ctx context.Context, c *caller) (func() error, error) {
	latch, err := endlessLatch(ctx, c)
	return func() error { return latch.CountDownOnce(ctx, freshName("part")) }, err
}

// firstAcquisition starts from a connection that has had an answer, and stops at the grant.
func firstAcquisition(ctx context.Context, c *caller) (func() error, error) {
	st, err := c.openStore(c.endpoint, &c.afterRun)
	if err != nil {
		return nil, err
	}
	pinger, err := sdk.New(st)
	if err != nil {
		return nil, err
	}
	return func() error {
		client, err := newClientOf(st, &c.afterRun)
		if err != nil {
			return err
		}
		hold, err := client.Lock(c.name).Acquire(ctx)
		if err == nil {
			c.afterRun.add(func() { _ = hold.Release() })
		}
		return err
	}, errors.Join(pinger.Ping(ctx), pinger.Close())
}

func firstMutex(ctx context.Context, c *caller) (func() error, error) {
	connection, err := c.etcd.at(c.endpoint).connect(&c.afterRun)
	if err != nil {
		return nil, err
	}
	_, err = connection.Get(ctx, peerPrefix)
	return func() error {
		session, err := newSession(connection, &c.afterRun)
		if err != nil {
			return err
		}
		return concurrency.NewMutex(session, peerPrefix+c.name).Lock(ctx)
	}, err
}
