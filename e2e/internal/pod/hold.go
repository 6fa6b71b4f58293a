package main

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk"
)

// grace is how long past its wait a call may take.
const grace = 5 * time.Second

type acquirer interface {
	TryAcquire(context.Context, time.Duration) (*sdk.Hold, error)
}

// acquire makes one attempt, a wait, or a wait that is cancelled at about the time of its grant.
func (w worker) acquire(resource acquirer) (_ *sdk.Hold, asked history.Time) {
	ctx, cancel := context.WithCancel(w.working)
	wait := 2 * time.Second
	switch w.random.IntN(5) {
	case 0:
		wait = 0
	case 1:
		defer time.AfterFunc(w.upTo(40*time.Millisecond), cancel).Stop()
	}
	asked = history.Now()
	hold, err := resource.TryAcquire(ctx, wait)
	w.timed("acquire", asked, wait+grace)
	if !w.succeeded(err) {
		cancel()
		return nil, asked
	}
	context.AfterFunc(hold.Context(), cancel)
	return hold, asked
}

func (w worker) timed(call string, start history.Time, limit time.Duration) {
	if time.Duration(history.Now()-start) > limit {
		w.finish(history.Event{Kind: history.Overdue, Name: call, Start: start})
	}
}

// share is what a hold has of one resource.
type share struct {
	name          string
	hold          *sdk.Hold
	weight, limit int
}

func (w worker) useBriefly(hold *sdk.Hold, asked history.Time, shares ...share) {
	w.use(hold, asked, w.upTo(8*time.Millisecond), shares...)
}

// use works for d, or until it is told to stop, and then releases the hold.
func (w worker) use(hold *sdk.Hold, asked history.Time, d time.Duration, shares ...share) {
	start, held := heldAt(hold)
	if !held {
		w.release(hold)
		return
	}
	events := make([]history.Event, len(shares))
	for i, s := range shares {
		events[i] = w.begin(s.event(asked, start))
	}
	believed := w.work(hold.Context(), hold, d, start)
	end := history.Now()
	w.release(hold)
	for i, e := range events {
		e.Believed, e.End, e.Loss = believed, end, lossOf(shares[i].hold)
		w.report(e)
	}
}

func (s share) event(asked, start history.Time) history.Event {
	return history.Event{
		Kind: history.Hold, Name: s.name, Token: s.hold.Token(), Weight: s.weight, Limit: s.limit,
		Asked: asked, Start: start, Believed: start,
	}
}

// heldAt reads the clock first. A time that was read before Err returned nil is one at which the hold was held.
func heldAt(hold *sdk.Hold) (now history.Time, held bool) {
	now = history.Now()
	return now, hold.Err() == nil
}

// work lasts for d or until ctx ends. It returns the last time at which the hold was held, given an earlier one.
func (w worker) work(ctx context.Context, hold *sdk.Hold, d time.Duration, believed history.Time) history.Time {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(w.glance):
		}
		if now, held := heldAt(hold); held {
			believed = now
		}
	}
	return believed
}

func lossOf(hold *sdk.Hold) string {
	if loss, lost := errors.AsType[*sdk.Loss](hold.Err()); lost {
		return string(loss.Reason)
	}
	return ""
}

func (w worker) release(hold *sdk.Hold) {
	defer w.timed("release", history.Now(), grace)
	w.succeeded(hold.Release())
}
