package main

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
)

var (
	lone     = shape{clients: 1, goroutines: 1, keys: ownKeys}
	many     = shape{clients: 3, goroutines: 50, keys: ownKeys}
	manyNew  = shape{clients: 3, goroutines: 50, keys: newKeys}
	contends = shape{clients: 5, goroutines: 3, keys: oneKey}
)

// timeFeatures puts a load on what the suites etcd, floors and primitives leave out, beside the peer
// where it has the feature.
func timeFeatures(ctx context.Context, p plan) error {
	c, err := startCluster(1)
	if err != nil {
		return err
	}
	defer c.Stop()

	p = p.paced(5, time.Second)
	contest := p.newContest(c, "each feature", false, "concurrency")
	for _, pair := range []struct {
		name   string
		coco   func(*sdk.Client) cycle
		peer   func(*concurrency.Session) cycle
		shapes []shape
	}{
		{"Election", leadCycle, campaignCycle, []shape{lone, many, contends}},
		{"Do with no wait, beside TryLock", doCycle, tryLockCycle, []shape{lone, many}},
		{"Guard, beside Lock", guardCycle, mutexCycle, []shape{lone, many, contends}},
		{"Lock", lockCycle, mutexCycle, []shape{{clients: 24, goroutines: 2, keys: oneKey}, {clients: 12, goroutines: 9, keys: oneKey}}},
	} {
		for _, s := range pair.shapes {
			contest.row(ctx, pair.name+": "+s.String(), s, cocoOn(c.newClient, pair.coco), c.peer(pair.peer))
		}
	}

	alone := newTable("What do the features that have no peer make under load?", "feature", "clients x goroutines", "cycles/s", "commits for each")
	for _, feature := range []struct {
		name   string
		coco   contender
		shapes []shape
	}{
		{"Semaphore with no wait, 200 permits", cocoOn(c.newClient, permitCycle(200, 0)), []shape{{clients: 3, goroutines: 50, keys: oneKey, holders: 200}}},
		{"MultiLock of 5", cocoOn(c.newClient, multiCycle), []shape{many, contends}},
		{"Once, a new run", cocoOn(c.newClient, onceCycle), []shape{manyNew}},
		{"Once, a finished run", cocoOn(c.newClient, onceCycle), []shape{many}},
		{"Status", cocoOn(c.newClient, statusCycle), []shape{many}},
		{"Lock on memstore", cocoOn(newMemoryClient, lockCycle), []shape{lone, {clients: 1, goroutines: 64, keys: oneKey}}},
	} {
		for _, s := range feature.shapes {
			if !p.rows.MatchString(feature.name + ": " + s.String()) {
				continue
			}
			if results, err := compare(ctx, p, c, s, feature.coco); err != nil {
				alone.add(feature.name, s.String(), alone.cell(feature.name, "", err))
			} else {
				alone.add(feature.name, s.String(), figure(results[0].rate), figure(results[0].writes))
			}
		}
	}
	return cmp.Or(p.print(contest.rates, alone), ctx.Err())
}

func newMemoryClient(done *cleanups) (*sdk.Client, error) {
	return newClientOf(memstore.New(memstore.WithLogger(slog.New(slog.DiscardHandler))), done)
}

func work(inside func()) func(context.Context) error {
	return func(context.Context) error {
		inside()
		return nil
	}
}

func leadCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		return client.Election(name).Lead(ctx, "pod-a:8080", work(inside))
	}
}

func campaignCycle(session *concurrency.Session) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		election := concurrency.NewElection(session, peerPrefix+name)
		if err := election.Campaign(ctx, "pod-a:8080"); err != nil {
			return err
		}
		inside()
		return election.Resign(ctx)
	}
}

func doCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		return client.Lock(name).Do(ctx, work(inside))
	}
}

func tryLockCycle(session *concurrency.Session) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		mutex := concurrency.NewMutex(session, peerPrefix+name)
		if err := mutex.TryLock(ctx); err != nil {
			return err
		}
		inside()
		return mutex.Unlock(ctx)
	}
}

func guardCycle(client *sdk.Client) cycle {
	type request struct {
		name   string
		inside func()
	}
	guarded := sdk.Guard(client, func(r request) string { return r.name },
		func(_ context.Context, r request) (struct{}, error) {
			r.inside()
			return struct{}{}, nil
		}, sdk.WithWait(sdk.Forever))
	return func(ctx context.Context, name string, inside func()) error {
		_, err := guarded(ctx, request{name, inside})
		return err
	}
}

func readCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		return client.RWLock(name, sdk.WithWait(sdk.Forever)).Read().Do(ctx, work(inside))
	}
}

func writeCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		return client.RWLock(name, sdk.WithWait(sdk.Forever)).Write().Do(ctx, work(inside))
	}
}

func permitCycle(permits int, wait time.Duration) func(*sdk.Client) cycle {
	return func(client *sdk.Client) cycle {
		return func(ctx context.Context, name string, inside func()) error {
			return client.Semaphore(name, permits, sdk.WithWait(wait)).Do(ctx, work(inside))
		}
	}
}

func multiCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		names := []string{name + "/a", name + "/b", name + "/c", name + "/d", name + "/e"}
		return client.MultiLock(names, sdk.WithWait(sdk.Forever)).Do(ctx, work(inside))
	}
}

func onceCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		ran, err := client.Once(ctx, name, "2027-01-01", work(inside))
		if !ran {
			inside()
		}
		return err
	}
}

func statusCycle(client *sdk.Client) cycle {
	return func(ctx context.Context, name string, inside func()) error {
		defer inside()
		_, err := client.Lock(name).Status(ctx)
		return err
	}
}
