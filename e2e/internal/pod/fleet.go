//go:build !released

package main

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk"
)

const (
	// untilTold is longer than any run of the harness.
	untilTold = 1000 * time.Hour
	// windDown is far longer than a hand-over, so a next owner that did not wait for it would show.
	windDown = 60 * time.Millisecond
)

var errJobFailed = errors.New("the job failed on purpose")

func (*pod) fleetJobs() []func(worker) {
	return []func(worker){worker.join, worker.observe, worker.servePartitions, worker.runSchedule}
}

func (w worker) join() {
	w.glance *= 2
	w.succeeded(w.coco.Group(history.GroupName).Join(w.working, w.name, func(ctx context.Context) error {
		w.stay(ctx, history.GroupName, 0)
		return nil
	}))
}

func (w worker) observe() {
	for members, err := range w.coco.Group(history.GroupName).Observe(w.working) {
		e := history.Event{Kind: history.Sighting, Name: history.GroupName, Start: history.Now(), Members: map[int64]string{}}
		for _, m := range members {
			e.Members[m.Token] = m.Value
		}
		w.succeeded(err)
		w.finish(e)
	}
}

func (w worker) servePartitions() {
	w.glance *= 2
	ctx, count := w.working, history.PartitionCount
	if w.partitions != count && w.deploying.Err() == nil {
		ctx, count = w.deploying, w.partitions
	}
	w.finish(history.Event{Kind: history.Serving, Limit: count, Start: history.Now()})
	w.succeeded(w.coco.Partitions("set", count).Run(ctx, func(ctx context.Context, partition int) error {
		w.stay(ctx, history.PartitionName(partition), 1)
		return nil
	}))
}

// stay works under the hold in ctx until it is told to stop. If it still has the hold then, it takes a while to stop.
func (w worker) stay(ctx context.Context, name string, limit int) {
	hold, e, held := givenHold(ctx, name, limit)
	if !held {
		return
	}
	e = w.begin(e)
	if e.Believed = w.work(ctx, hold, untilTold, e.Start); hold.Err() == nil {
		e.Believed = w.work(context.Background(), hold, windDown, e.Believed)
	}
	e.Loss = lossOf(hold)
	w.finish(e)
}

// givenHold describes the start of work under a hold that the SDK asked for by itself. When it did so is unknown.
// The checkers need to know only how long ago the hold's lease may have been revoked, which is a lease at most.
func givenHold(ctx context.Context, name string, limit int) (hold *sdk.Hold, _ history.Event, held bool) {
	if hold, held = sdk.HoldFrom(ctx); !held {
		return nil, history.Event{}, false
	}
	start, held := heldAt(hold)
	return hold, share{name, hold, 1, limit}.event(start-history.Time(history.Lease), start), held
}

// runSchedule has a job that fails now and then, always fails at some ticks, and overruns at a few.
func (w worker) runSchedule() {
	clock := w.clock()
	schedule := w.coco.Schedule(history.ScheduleName, clock, sdk.WithAttempts(history.TickAttempts))
	w.succeeded(schedule.Run(w.working, func(ctx context.Context, due time.Time) error {
		hold, e, held := givenHold(ctx, history.ScheduleName, 1)
		if !held {
			return sdk.ErrLost
		}
		e.Kind, e.Value = history.Tick, clock.tickAt(due)
		e = w.begin(e)
		length := w.upTo(40 * time.Millisecond)
		if w.random.IntN(40) == 0 {
			length = history.TickInterval * 5 / 2
		}
		e.Believed = w.work(ctx, hold, length, e.Start)
		err := ctx.Err()
		if e.Value%12 == 0 || w.random.IntN(8) == 0 {
			err = errJobFailed
		}
		if e.Outcome, e.Loss = history.Done, lossOf(hold); err != nil {
			e.Outcome = history.Refused
		}
		w.finish(e)
		return err
	}))
}
