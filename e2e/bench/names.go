package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// timeManyNames has clients wait on many names at once, over slow links.
func timeManyNames(ctx context.Context, p plan) error {
	const ms = time.Millisecond
	var scenarios []scenario
	for _, on := range []scenario{{name: "etcd", start: (*scene).onEtcd}, {name: "Redis", start: (*scene).onRedis}} {
		for _, s := range []standby{{500, 50 * ms, 30 * time.Second, true}, {3_500, 5 * ms, 13 * time.Second, false}, {10_000, 5 * ms, 13 * time.Second, false}} {
			scenarios = append(scenarios, scenario{fmt.Sprintf("%s: a standby for %d names at %v", on.name, s.names, s.roundTrip), on.start, s.run})
		}
		for _, c := range []briefContention{{1_000, 4 * ms}, {100, 50 * ms}} {
			scenarios = append(scenarios, scenario{fmt.Sprintf("%s: %d briefly contended names a second at %v", on.name, c.perSecond, c.roundTrip), on.start, c.run})
		}
	}
	return p.play(ctx, scenarios...)
}

// standby is a client that waits on locks which another holds, and at last releases all at once.
type standby struct {
	names           int
	roundTrip, wait time.Duration
	// besidePeer repeats it with concurrency.Mutex, if the store is etcd.
	besidePeer bool
}

// renewalInterval is the default. Traffic is counted over that long, so that it includes one renewal.
const renewalInterval = defaultLease / 3

func (sb standby) run(ctx context.Context, s *scene) (string, error) {
	found, err := sb.takeOver(ctx, s, func(address string) (cycle, error) {
		client, err := s.clientAt(address)
		return lockCycle(client), err
	})
	if err != nil || !sb.besidePeer || s.etcd == nil {
		return found, err
	}
	ofPeer, err := sb.takeOver(ctx, s, func(address string) (cycle, error) { return s.etcd.at(address).sharedMutexCycle(&s.done) })
	return found + ". concurrency.Mutex: " + ofPeer, err
}

func (sb standby) takeOver(ctx context.Context, s *scene, connect func(address string) (cycle, error)) (string, error) {
	var links [2]*relay
	var cycles [2]cycle
	for i := range links {
		var err error
		if links[i], err = startRelay(s.address(), sb.roundTrip, &s.done); err != nil {
			return "", err
		}
		if cycles[i], err = connect(links[i].address); err != nil {
			return "", err
		}
		if err := cycles[i].open(ctx); err != nil {
			return "", err
		}
	}
	names, stem := s.sized(sb.names), freshName("shard")
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// takeAll asks for every name, and keeps each until release is closed. all is closed once it has them all.
	takeAll := func(c cycle, count *atomic.Int64, release <-chan struct{}) (all chan struct{}) {
		all = make(chan struct{})
		for i := range names {
			callers.Go(func() {
				if err := c(ctx, fmt.Sprint(stem, "/", i), func() {
					if count.Add(1) == int64(names) {
						close(all)
					}
					_ = await(ctx, release)
				}); err != nil {
					fail(err)
				}
			})
		}
		return all
	}

	var held, granted atomic.Int64
	handOver, finish := make(chan struct{}), make(chan struct{})
	if err := await(ctx, takeAll(cycles[0], &held, handOver)); err != nil {
		return "", err
	}
	allGranted := takeAll(cycles[1], &granted, finish)
	errSettling := pause(ctx, s.timed(sb.wait-renewalInterval))
	before, errBefore := links[1].traffic()
	errWaiting := pause(ctx, s.timed(renewalInterval))
	after, errAfter := links[1].traffic()
	if err := cmp.Or(context.Cause(ctx), errSettling, errBefore, errWaiting, errAfter); err != nil {
		return "", err
	}
	if granted.Load() > 0 {
		return "", errOverlap
	}

	released := time.Now()
	close(handOver)
	err := await(ctx, allGranted)
	found := fmt.Sprintf("%d granted within %s ms of the release; %s bytes a second while waiting",
		granted.Load(), figure(milliseconds(time.Since(released))), figure((after-before)/s.timed(renewalInterval).Seconds()))
	close(finish)
	callers.Wait()
	return found, cmp.Or(err, context.Cause(ctx))
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// briefContention is a stream of new names, each of which one client holds for a moment while another
// asks for it.
type briefContention struct {
	perSecond int
	roundTrip time.Duration
}

func (c briefContention) run(ctx context.Context, s *scene) (string, error) {
	holder, _, errHolder := s.distantClient(c.roundTrip)
	waiter, _, errWaiter := s.distantClient(c.roundTrip)
	if err := cmp.Or(errHolder, errWaiter); err != nil {
		return "", err
	}
	contend := func(i int) (time.Duration, error) {
		name := freshName("order")
		hold, err := holder.Lock(name).Acquire(ctx)
		if err != nil {
			return 0, err
		}
		var released, granted time.Time
		err = inParallel(2, func(role int) error {
			if role == 0 {
				return lockCycle(waiter)(ctx, name, func() { granted = time.Now() })
			}
			// After one to four round trips, so that releases meet the waiter at each step of its setting up.
			time.Sleep(c.roundTrip + c.roundTrip*time.Duration(i%7)/2)
			released = time.Now()
			return hold.Release()
		})
		if err == nil && granted.Before(released) {
			err = errOverlap
		}
		return max(granted.Sub(released), 0), err
	}
	// This opens the connections and leases before the clock runs.
	if _, err := contend(0); err != nil {
		return "", err
	}
	names := s.sized(5 * c.perSecond)
	waits := atRate(time.Second/time.Duration(c.perSecond), func(started int) bool { return started < names }, contend)
	return fmt.Sprintf("from release to grant: %s ms at p50, %s ms at p90 and %s ms at p99",
		waits.percentile(50), waits.percentile(90), waits.percentile(99)), waits.err
}
