package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	recipe "go.etcd.io/etcd/client/v3/experimental/recipes"
)

// settleTime lets waiters begin to wait, and outlasts the 100 ms in which etcd catches a watch up.
const settleTime = 200 * time.Millisecond

var errEarly = errors.New("a waiter passed before the release")

// gates is one client of a library whose callers wait for a release.
type gates struct {
	// shut returns the two things that its creator can do with the new gate.
	shut func(ctx context.Context, name string) (release, wait func() error, err error)
	// wait is for a gate that another client shut.
	wait func(ctx context.Context, name string) error
}

type openGates func(*cleanups) (gates, error)

func (c *cluster) latches(done *cleanups) (gates, error) {
	client, err := c.newClient(done)
	return gates{
		shut: func(ctx context.Context, name string) (_, _ func() error, _ error) {
			latch, err := client.Latch(ctx, name, 1, time.Hour)
			return func() error { return latch.CountDown(ctx) }, func() error { return latch.Await(ctx) }, err
		},
		wait: func(ctx context.Context, name string) error {
			latch, err := client.JoinLatch(ctx, name)
			if err != nil {
				return err
			}
			return latch.Await(ctx)
		},
	}, err
}

func (c *cluster) barriers(done *cleanups) (gates, error) {
	connection, err := c.connect(done)
	return gates{
		shut: func(_ context.Context, name string) (_, _ func() error, _ error) {
			barrier := recipe.NewBarrier(connection, peerPrefix+name)
			return barrier.Release, barrier.Wait, barrier.Hold()
		},
		wait: func(_ context.Context, name string) error {
			return recipe.NewBarrier(connection, peerPrefix+name).Wait()
		},
	}, err
}

// lifetimes has each cycle shut a new gate, release it and pass it.
func (open openGates) lifetimes(library string) contender {
	return contender{library, func(done *cleanups, goroutines int) ([]cycle, error) {
		g, err := open(done)
		return slices.Repeat([]cycle{func(ctx context.Context, name string, inside func()) error {
			release, wait, err := g.shut(ctx, name)
			if err != nil {
				return err
			}
			defer inside()
			return cmp.Or(release(), wait())
		}}, goroutines), err
	}}
}

func timeLatches(ctx context.Context, p plan, c *cluster) error {
	contest := p.newContest(c, "the creation, release and passing of a latch", false, "recipes.Barrier")
	wakes := newTable("How many milliseconds after a latch's release is its last waiter through?", "clients x waiters", "Coco", "recipes.Barrier", "peer / Coco")
	for _, s := range primitiveShapes {
		if s = p.shrunk(s); s.keys == ownKeys {
			fresh := shape{clients: s.clients, goroutines: s.goroutines, keys: newKeys}
			contest.row(ctx, "Latch: "+fresh.String(), fresh, openGates(c.latches).lifetimes("Coco"), openGates(c.barriers).lifetimes("the peer"))
		}
		if name := "Latch: " + s.String(); p.rows.MatchString(name) && ctx.Err() == nil {
			coco, errCoco := p.timeWaking(ctx, s, c.latches)
			peer, errPeer := p.timeWaking(ctx, s, c.barriers)
			wakes.add(name, figure(coco), figure(peer), wakes.cell(name, ratio(peer, coco), errors.Join(errCoco, errPeer)))
		}
	}
	return p.print(contest.rates, wakes)
}

// timeWaking returns the median of its rounds, in milliseconds. The client that releases is not among those that wait.
func (p plan) timeWaking(ctx context.Context, s shape, open openGates) (float64, error) {
	var done cleanups
	defer done.close()
	clients := make([]gates, 1+s.clients)
	if err := openInParallel(len(clients), &done, func(i int, done *cleanups) (err error) {
		clients[i], err = open(done)
		return err
	}); err != nil {
		return 0, err
	}
	// Each round is one short event, so there are more of them.
	rounds := make([]float64, 2*p.rounds-1)
	for i := range rounds {
		took, err := p.wakeOnce(ctx, s, clients[0], clients[1:])
		if err != nil {
			return 0, err
		}
		rounds[i] = milliseconds(took)
	}
	return middle(rounds), nil
}

func (p plan) wakeOnce(ctx context.Context, s shape, releaser gates, waiting []gates) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	stem, passed := freshName("gate"), make([]time.Time, s.clients*s.goroutines)
	releases := make([]func() error, len(passed))
	if s.keys == oneKey {
		releases = releases[:1]
	}
	nameOf := func(waiter int) string { return fmt.Sprint(stem, "/", waiter%len(releases)) }
	if err := inParallel(len(releases), func(i int) (err error) {
		releases[i], _, err = releaser.shut(ctx, nameOf(i))
		return err
	}); err != nil {
		return 0, err
	}
	through := make(chan error, 1)
	go func() {
		through <- inParallel(len(passed), func(i int) error {
			defer func() { passed[i] = time.Now() }()
			return waiting[i%len(waiting)].wait(ctx, nameOf(i))
		})
	}()
	time.Sleep(p.timed(settleTime))
	released := time.Now()
	if err := inParallel(len(releases), func(i int) error { return releases[i]() }); err != nil {
		return 0, err
	}
	if err := <-through; err != nil {
		return 0, err
	}
	if slices.MinFunc(passed, time.Time.Compare).Before(released) {
		return 0, errEarly
	}
	return slices.MaxFunc(passed, time.Time.Compare).Sub(released), nil
}
