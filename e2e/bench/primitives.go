package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"
	recipe "go.etcd.io/etcd/client/v3/experimental/recipes"

	"github.com/coco/coco/sdk"
)

const (
	permits = 8
	// writeEvery is the share of writes in a mixed load.
	writeEvery = 10
)

var primitiveShapes = []shape{
	{clients: 1, goroutines: 1, keys: ownKeys},
	{clients: 1, goroutines: 64, keys: ownKeys},
	{clients: 4, goroutines: 64, keys: ownKeys},
	{clients: 4, goroutines: 1, keys: oneKey},
	{clients: 12, goroutines: 1, keys: oneKey},
	{clients: 1, goroutines: 64, keys: oneKey},
	{clients: 4, goroutines: 64, keys: oneKey},
}

// timePrimitives sets read-write locks, semaphores and latches beside what etcd's users have for them.
func timePrimitives(ctx context.Context, p plan) error {
	c, err := startCluster(1)
	if err != nil {
		return err
	}
	defer c.Stop()
	p = p.paced(3, 400*time.Millisecond)

	var failures error
	for _, primitive := range []struct {
		label, subject, peerName string
		holders                  int64
		coco, peer               contender
	}{
		{"Readers", "a read lock", "recipes.RWMutex", math.MaxInt64, cocoOn(c.newClient, readCycle), c.sessionPeer(recipeCycles(readsOnly))},
		{
			"Mixed", fmt.Sprintf("a read-write lock with one write in %d", writeEvery), "recipes.RWMutex", math.MaxInt64,
			c.mixedCoco(), c.sessionPeer(recipeCycles(new(rooms).mix)),
		},
		{
			"Semaphore", fmt.Sprintf("a semaphore of %d permits", permits), "on a session", permits,
			cocoOn(c.newClient, permitCycle(permits, sdk.Forever)), c.sessionPeer(semaphoreCycles),
		},
	} {
		contest := p.newContest(c, primitive.subject, false, primitive.peerName)
		for _, s := range primitiveShapes {
			s.holders = primitive.holders
			contest.row(ctx, primitive.label+": "+p.shrunk(s).String(), p.shrunk(s), primitive.coco, primitive.peer)
		}
		failures = errors.Join(failures, p.print(contest.rates))
	}
	return cmp.Or(errors.Join(failures, timeLatches(ctx, p, c)), ctx.Err())
}

// shrunk has fewer clients and goroutines in a shrunken run.
func (p plan) shrunk(s shape) shape {
	s.clients, s.goroutines = min(s.clients, p.sized(s.clients)), min(s.goroutines, p.sized(s.goroutines))
	return s
}

// sessionPeer has one ready session for each client. That is the best for a peer that gives each claim a key of its own.
func (c *cluster) sessionPeer(cyclesOf func(*concurrency.Session) func() cycle) contender {
	return contender{"the peer", func(done *cleanups, goroutines int) ([]cycle, error) {
		connection, err := c.connect(done)
		if err != nil {
			return nil, err
		}
		session, err := newSession(connection, done)
		if err != nil {
			return nil, err
		}
		return cyclesFrom(cyclesOf(session), goroutines), nil
	}}
}

func cyclesFrom(newCycle func() cycle, goroutines int) []cycle {
	cycles := make([]cycle, goroutines)
	for i := range cycles {
		cycles[i] = newCycle()
	}
	return cycles
}

func semaphoreCycles(session *concurrency.Session) func() cycle {
	return (&sessionSemaphores{session: session, permits: permits}).newCycle
}

func readsOnly(read, _ cycle) cycle { return read }

func recipeCycles(choose func(read, write cycle) cycle) func(*concurrency.Session) func() cycle {
	return func(session *concurrency.Session) func() cycle {
		between := func(lock, unlock func(*recipe.RWMutex) error) cycle {
			return func(_ context.Context, name string, inside func()) error {
				mutex := recipe.NewRWMutex(session, peerPrefix+name)
				if err := lock(mutex); err != nil {
					return err
				}
				inside()
				return unlock(mutex)
			}
		}
		return func() cycle {
			return choose(between((*recipe.RWMutex).RLock, (*recipe.RWMutex).RUnlock), between((*recipe.RWMutex).Lock, (*recipe.RWMutex).Unlock))
		}
	}
}

func (c *cluster) mixedCoco() contender {
	var checked rooms
	return contender{"Coco", func(done *cleanups, goroutines int) ([]cycle, error) {
		client, err := c.newClient(done)
		return cyclesFrom(func() cycle { return checked.mix(readCycle(client), writeCycle(client)) }, goroutines), err
	}}
}

// rooms checks that a writer is alone.
type rooms struct {
	// weights maps a name to an *atomic.Int64, the weight of those inside.
	weights sync.Map
	cycles  atomic.Int64
}

// mix is for one goroutine. Each starts at another place in the pattern, so that writes do not come in waves.
func (r *rooms) mix(read, write cycle) cycle {
	const writer = 1 << 20
	turn := r.cycles.Add(1)
	return func(ctx context.Context, name string, inside func()) error {
		chosen, weight := read, int64(1)
		if turn++; turn%writeEvery == 0 {
			chosen, weight = write, writer
		}
		found, _ := r.weights.LoadOrStore(name, new(atomic.Int64))
		room := found.(*atomic.Int64)
		var overlap error
		err := chosen(ctx, name, func() {
			if room.Add(weight) > writer {
				overlap = errOverlap
			}
			defer room.Add(-weight)
			runtime.Gosched()
			inside()
		})
		return cmp.Or(overlap, err)
	}
}
