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
	// A time that was read before Err returned nil is one at which the hold was held.
	start := history.Now()
	if hold.Err() != nil {
		w.release(hold)
		return
	}
	events := make([]history.Event, len(shares))
	for i, s := range shares {
		events[i] = w.begin(history.Event{
			Kind: history.Hold, Name: s.name, Token: s.hold.Token(), Weight: s.weight, Limit: s.limit,
			Asked: asked, Start: start, Believed: start,
		})
	}
	ctx, cancel := context.WithTimeout(hold.Context(), d)
	defer cancel()
	believed := start
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(w.glance):
		}
		if now := history.Now(); hold.Err() == nil {
			believed = now
		}
	}
	end := history.Now()
	w.release(hold)
	for i, e := range events {
		e.Believed, e.End = believed, end
		if loss, lost := errors.AsType[*sdk.Loss](shares[i].hold.Err()); lost {
			e.Loss = string(loss.Reason)
		}
		w.report(e)
	}
}

func (w worker) release(hold *sdk.Hold) {
	defer w.timed("release", history.Now(), grace)
	w.succeeded(hold.Release())
}
