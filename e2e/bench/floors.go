package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk"
)

const (
	// operationLimit ends an operation that is far from its floor, so that the others get their turn.
	operationLimit = 6 * time.Second
	// partGoroutines count down one latch at once.
	partGoroutines = 100
)

// caller is a client at some distance from the server.
type caller struct {
	*scene
	// roundTrip is what the endpoint adds.
	roundTrip time.Duration
	endpoint  string
	// rival is another client, beside the server.
	client, rival *sdk.Client
	// name is the resource of the present row.
	name string
	// afterRun undoes one run, once the clock has stopped.
	afterRun cleanups
}

// timeFloors sets what each operation costs beside the least that it could, on each store.
func timeFloors(ctx context.Context, p plan) error {
	p = p.paced(3, 200*time.Millisecond)
	return errors.Join(floorsOn(ctx, p, "etcd", (*scene).onEtcd), floorsOn(ctx, p, "Redis", (*scene).onRedis))
}

func floorsOn(ctx context.Context, p plan, store string, start func(*scene, context.Context) error) error {
	s := &scene{plan: p}
	defer s.done.close()
	if err := start(s, ctx); err != nil {
		return err
	}
	callers, err := s.callersAt(ctx, 0, p.timed(near), p.timed(far))
	if err != nil {
		return err
	}
	unit, distant := "scripts", callers[2].roundTrip
	if s.etcd != nil {
		unit = "commits"
	}
	costs := newTable("What does each operation ask of "+store+"?", "operation", unit, "floor", "round trips", "floor", "why that is the floor")
	times := newTable("How many milliseconds does it take on "+store+"?", "operation", "on loopback",
		fmt.Sprint("at ", callers[1].roundTrip), fmt.Sprint("at ", distant), fmt.Sprint("floor at ", distant))
	for _, op := range operations {
		if op.etcdOnly && s.etcd == nil || !p.rows.MatchString(store+": "+op.name) || ctx.Err() != nil {
			continue
		}
		leastWrites, leastTrips := op.floor.scripts, op.floor.redisTrips
		if s.etcd != nil {
			leastWrites, leastTrips = op.floor.commits, op.floor.etcdTrips
		}
		var took [3]float64
		var errs [3]error
		row := []string{op.name}
		for i, c := range callers {
			took[i], errs[i] = c.median(ctx, op, p.round, millisecondsOf)
			row = append(row, times.cell(fmt.Sprintf("%s at %v", op.name, c.roundTrip), figure(took[i]), errs[i]))
		}
		times.add(append(row, figure(float64(leastTrips)*milliseconds(distant)))...)
		// What the time has grown by since loopback is all spent on the link.
		trips := failedCell
		if errs[0] == nil && errs[2] == nil {
			trips = fmt.Sprintf("%.0f", (took[2]-took[0])/milliseconds(distant))
		}
		writes, err := callers[0].median(ctx, op, 0, func(run func() error) (float64, error) { return s.writesOf(ctx, run) })
		costs.add(op.name, costs.cell(op.name, fmt.Sprintf("%.0f", writes), err), strconv.Itoa(leastWrites), trips, strconv.Itoa(leastTrips), op.floor.reason)
	}

	parts := newTable(fmt.Sprintf("Do latch parts from %d goroutines share %s on %s?", partGoroutines, unit, store), "round trip", "parts/s", unit+" for each", "floor")
	for _, c := range callers {
		if p.rows.MatchString(store + ": Latch parts from many goroutines") {
			rate, writes, err := c.countDownTogether(ctx)
			parts.add(c.roundTrip.String(), parts.cell(c.roundTrip.String(), figure(rate), err), figure(writes), figure(1.0/partGoroutines))
		}
	}
	return cmp.Or(p.print(costs, times, parts), ctx.Err())
}

// callersAt returns callers that have their connections and leases already.
func (s *scene) callersAt(ctx context.Context, roundTrips ...time.Duration) (callers []*caller, err error) {
	rival, err := s.clientAt(s.address())
	if err != nil {
		return nil, err
	}
	for _, roundTrip := range roundTrips {
		c := &caller{scene: s, roundTrip: roundTrip, rival: rival}
		if c.endpoint, err = addressAt(s.address(), roundTrip, &s.done); err != nil {
			return nil, err
		}
		if c.client, err = s.clientAt(c.endpoint); err != nil {
			return nil, err
		}
		if err := lockCycle(c.client).open(ctx); err != nil {
			return nil, err
		}
		callers = append(callers, c)
	}
	return callers, nil
}

// gauge takes one figure of a run.
type gauge func(run func() error) (float64, error)

func millisecondsOf(run func() error) (float64, error) {
	began := time.Now()
	err := run()
	return milliseconds(time.Since(began)), err
}

func (s *scene) writesOf(ctx context.Context, run func() error) (float64, error) {
	before, errBefore := s.writes(ctx)
	err := run()
	after, errAfter := s.writes(ctx)
	return after - before, cmp.Or(err, errBefore, errAfter)
}

// median runs op for each of the plan's rounds, and then again until d is over.
func (c *caller) median(ctx context.Context, op operation, d time.Duration, of gauge) (float64, error) {
	c.name = freshName("floor")
	// A shrunken run waits for longer, as its machine may be busy.
	limit := min(operationLimit*time.Duration(c.shrink), c.limit)
	once := func() (float64, error) {
		defer c.afterRun.close()
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		run, err := op.prepare(ctx, c)
		if err != nil {
			return 0, err
		}
		return of(run)
	}
	var figures []float64
	for end := time.Now().Add(d); len(figures) < c.rounds || time.Now().Before(end); {
		found, err := once()
		if err != nil {
			return 0, err
		}
		figures = append(figures, found)
	}
	return middle(figures), nil
}

// countDownTogether returns the parts counted in a second, and the writes for each.
func (c *caller) countDownTogether(ctx context.Context) (rate, writes float64, err error) {
	c.name = freshName("floor")
	latch, err := endlessLatch(ctx, c)
	if err != nil {
		return 0, 0, err
	}
	var parts atomic.Int64
	var took time.Duration
	writes, err = c.writesOf(ctx, func() error {
		began := time.Now()
		defer func() { took = time.Since(began) }()
		return inParallel(partGoroutines, func(int) error {
			for first := true; first || time.Since(began) < time.Duration(c.rounds)*c.round && parts.Load() < endless/2; first = false {
				if err := latch.CountDownOnce(ctx, fmt.Sprint("part-", parts.Add(1))); err != nil {
					return err
				}
			}
			return nil
		})
	})
	left, errCount := latch.Count(ctx)
	if err = cmp.Or(err, errCount); err == nil && int64(endless-left) != parts.Load() {
		err = fmt.Errorf("%d parts were counted as %d", parts.Load(), endless-left)
	}
	return float64(parts.Load()) / took.Seconds(), writes / float64(parts.Load()), err
}
