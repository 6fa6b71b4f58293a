package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk"
)

// crowdSizes are the numbers of clients on one resource. The others are compared with the first.
var crowdSizes = []int{25, 400, 1000}

// crowdSections are how long each hold lasts. With none, the clients and the server compete for the processor.
var crowdSections = []time.Duration{5 * time.Millisecond, time.Millisecond, 0}

// crowdedResource is one way for many clients to share a name.
type crowdedResource struct {
	name string
	// room is how much may be inside at once, and take says how much of it a hold uses.
	room int64
	take func(ctx context.Context, client *sdk.Client, name string) (*sdk.Hold, int64, error)
}

func crowdedResources() []crowdedResource {
	const readers = 1 << 20
	forever := sdk.WithWait(sdk.Forever)
	all := []crowdedResource{
		{"lock", 1, func(ctx context.Context, client *sdk.Client, name string) (*sdk.Hold, int64, error) {
			hold, err := client.Lock(name, forever).Acquire(ctx)
			return hold, 1, err
		}},
		{"1 write in 4", readers, func(ctx context.Context, client *sdk.Client, name string) (*sdk.Hold, int64, error) {
			if rand.N(4) == 0 {
				hold, err := client.RWLock(name, forever).Write().Acquire(ctx)
				return hold, readers, err
			}
			hold, err := client.RWLock(name, forever).Read().Acquire(ctx)
			return hold, 1, err
		}},
	}
	for _, permits := range []int{3, 5, 20} {
		all = append(all, crowdedResource{strconv.Itoa(permits) + " permits", int64(permits),
			func(ctx context.Context, client *sdk.Client, name string) (*sdk.Hold, int64, error) {
				hold, err := client.Semaphore(name, permits, forever).Acquire(ctx)
				return hold, 1, err
			}})
	}
	return all
}

// timeCrowds shows how the rate on one resource depends on the number of clients, each with one goroutine.
func timeCrowds(ctx context.Context, p plan) error {
	p = p.paced(3, time.Second)
	p.tableHead("store, time held, resource, clients", "cycles/s", "of the rate with "+strconv.Itoa(crowdSizes[0]))
	if err := p.timeCrowdsOn(ctx, "etcd", (*scene).onEtcd); err != nil {
		return err
	}
	return p.timeCrowdsOn(ctx, "Redis", (*scene).onRedis)
}

func (p plan) timeCrowdsOn(ctx context.Context, storeName string, start func(*scene, context.Context) error) error {
	s := &scene{plan: p}
	defer s.done.close()
	if err := start(s, ctx); err != nil {
		return err
	}
	for _, section := range crowdSections {
		for _, resource := range crowdedResources() {
			withFew := 0.0
			for _, size := range crowdSizes {
				row := fmt.Sprintf("%s, %v, %s, %d", storeName, section, resource.name, size)
				if !p.rows.MatchString(row) {
					continue
				}
				rate, err := s.timeCrowd(ctx, resource, p.sized(size), section)
				if err != nil {
					return fmt.Errorf("%s: %w", row, err)
				}
				if size == crowdSizes[0] {
					withFew = rate
				}
				share := ""
				if withFew > 0 {
					share = figure(rate/withFew) + "x"
				}
				p.tableRow(row, figure(rate), share)
			}
		}
	}
	return nil
}

// timeCrowd has clients of its own, so that a small crowd does not share the machine with the idle rest of a large one.
func (s *scene) timeCrowd(ctx context.Context, r crowdedResource, size int, section time.Duration) (float64, error) {
	var done cleanups
	defer done.close()
	clients := make([]*sdk.Client, size)
	if err := openInParallel(size, &done, func(i int, done *cleanups) error {
		st, err := s.openStore(s.address(), done)
		if err == nil {
			clients[i], err = newClientOf(st, done)
		}
		return err
	}); err != nil {
		return 0, err
	}
	return r.steadyRate(ctx, s.plan, clients, section)
}

// steadyRate is the median rate of the rounds. They begin once every client has held the resource, so that
// connections and leases are there. It fails if more are inside than there is room for.
func (r crowdedResource) steadyRate(ctx context.Context, p plan, clients []*sdk.Client, section time.Duration) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	name := freshName("crowded")
	var inside, cycles, started atomic.Int64
	var over atomic.Bool
	cycle := func(client *sdk.Client) error {
		hold, share, err := r.take(ctx, client, name)
		if err != nil {
			return err
		}
		if inside.Add(share) > r.room {
			return errOverlap
		}
		time.Sleep(section)
		inside.Add(-share)
		cycles.Add(1)
		return hold.Release()
	}

	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(func() {
			err := cycle(client)
			for started.Add(1); err == nil && !over.Load(); {
				err = cycle(client)
			}
			if err != nil {
				fail(err)
			}
		})
	}
	// If the context ends, so do the cycles, and its cause is returned below.
	_ = poll(ctx, func() (bool, error) { return started.Load() == int64(len(clients)), nil })
	rates := make([]float64, p.rounds)
	for i := range rates {
		before, began := cycles.Load(), time.Now()
		_ = pause(ctx, p.round)
		rates[i] = float64(cycles.Load()-before) / time.Since(began).Seconds()
	}
	over.Store(true)
	all.Wait()
	return middle(rates), context.Cause(ctx)
}
