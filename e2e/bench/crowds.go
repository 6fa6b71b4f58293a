package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk"
)

// crowdSizes are the numbers of clients on one resource. The others are compared with the first.
var crowdSizes = []int{25, 400, 1000}

// crowdSections are how long each hold lasts. With none, the clients and the server compete for the processor.
var crowdSections = []time.Duration{time.Millisecond, 0}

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
	p = p.paced(3, 400*time.Millisecond)
	tables := make([]*table, len(crowdSections))
	for i, section := range crowdSections {
		tables[i] = newTable(fmt.Sprintf("How many cycles a second does a crowd make on one resource, if each holds it for %v?", section),
			"Store", "Resource", "25 clients", "400", "Ratio", "1,000", "Ratio")
	}
	err := errors.Join(p.timeCrowdsOn(ctx, "etcd", (*scene).onEtcd, tables), p.timeCrowdsOn(ctx, "Redis", (*scene).onRedis, tables))
	return errors.Join(err, p.print(tables...))
}

// crowdRow is one row of a table while it is being measured.
type crowdRow struct {
	table    *table
	resource crowdedResource
	section  time.Duration
	// name, followed by a number of clients, is what -rows selects a cell by, as in "etcd, 1ms, 5 permits, 400".
	name string
	// cells and rates are by the number of clients.
	cells map[int]string
	rates map[int]float64
}

func (p plan) timeCrowdsOn(ctx context.Context, storeName string, start func(*scene, context.Context) error, tables []*table) error {
	s := &scene{plan: p}
	defer s.done.close()
	if err := start(s, ctx); err != nil {
		return err
	}
	var rows []*crowdRow
	for i, section := range crowdSections {
		for _, r := range crowdedResources() {
			name := fmt.Sprintf("%s, %v, %s", storeName, section, r.name)
			rows = append(rows, &crowdRow{tables[i], r, section, name, map[int]string{}, map[int]float64{}})
		}
	}
	for _, size := range crowdSizes {
		if err := s.timeCrowd(ctx, size, rows); err != nil {
			return err
		}
	}
	for _, row := range rows {
		if len(row.cells) > 0 {
			row.table.add(append([]string{storeName, row.resource.name}, row.figures()...)...)
		}
	}
	return nil
}

// figures returns the rates, and after each but the first its ratio to that one.
func (r *crowdRow) figures() []string {
	figures, withFew := []string{r.cells[crowdSizes[0]]}, r.rates[crowdSizes[0]]
	for _, size := range crowdSizes[1:] {
		share := ""
		if withFew > 0 && r.rates[size] > 0 {
			share = ratio(r.rates[size], withFew)
		}
		figures = append(figures, r.cells[size], share)
	}
	return figures
}

// timeCrowd has clients of its own, so that a small crowd does not share the machine with the idle rest of a large one.
func (s *scene) timeCrowd(ctx context.Context, size int, rows []*crowdRow) error {
	name := func(row *crowdRow) string { return row.name + ", " + strconv.Itoa(size) }
	if rows = slices.DeleteFunc(slices.Clone(rows), func(row *crowdRow) bool { return !s.rows.MatchString(name(row)) }); len(rows) == 0 {
		return nil
	}
	var done cleanups
	defer done.close()
	clients := make([]*sdk.Client, s.sized(size))
	if err := openInParallel(len(clients), &done, func(i int, done *cleanups) error {
		st, err := s.openStore(s.address(), done)
		if err == nil {
			clients[i], err = newClientOf(st, done)
		}
		return err
	}); err != nil {
		return err
	}
	for _, row := range rows {
		rate, err := row.resource.steadyRate(ctx, s.plan, clients, row.section)
		if row.cells[size] = row.table.cell(name(row), figure(rate), err); err == nil {
			row.rates[size] = rate
		}
	}
	return ctx.Err()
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
