package sdk

import (
	"context"
	"errors"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// followLocked ends the earlier plan, and starts a goroutine that carries out this one.
func (q *queue) followLocked(plan *core.Plan) {
	c, set := q.client, q.settings
	if q.endPlan != nil {
		q.endPlan()
		q.endPlan = nil
	}
	if c.patrol.includeLocked(q, plan.Mode != core.Idle); plan.Mode == core.Idle {
		return
	}
	ctx, cancel := context.WithCancel(c.life)
	q.endPlan = cancel
	c.tasks.spawn(func() {
		err := c.keepWatching(ctx, func(ctx context.Context) error { return q.follow(ctx, plan, set) })
		switch {
		case ctx.Err() != nil:
			// The core has replaced the plan, or the client has closed.
		case errors.Is(err, store.ErrRefused):
			q.failWaiters(plan, unavailable(err))
		case retry.Sleep(ctx, watchRetries.Pause.First): // No other answer is expected, so do not spin on one.
			q.step(func() []core.Effect { return q.core.Broke(plan) })
		}
	})
}

// follow asks the store what the plan says, and reports the answers to the core.
func (q *queue) follow(ctx context.Context, plan *core.Plan, set *settings) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	switch c := q.client; plan.Mode {
	case core.AwaitTurn:
		return q.awaitTurn(ctx, plan)
	case core.Reread:
		return q.reread(ctx, plan)
	case core.Mirror:
		return c.watcherFor(set).WatchQueue(ctx, q.resource, func(change store.Change) {
			q.step(func() []core.Effect { return q.core.Changed(plan, change) })
		})
	}
	panic("coco: the core made a plan that the shell cannot follow")
}

func (q *queue) awaitTurn(ctx context.Context, plan *core.Plan) (err error) {
	s, mine, first := &q.client.store, plan.Mine.Claim, false
	switch plan.Watch {
	case core.Predecessor:
		first, err = s.turns.AwaitTurn(ctx, mine, plan.Ahead[0])
	case core.AnyAhead:
		err = s.crowds.AwaitDeparture(ctx, mine, plan.Ahead)
	case core.AllAhead:
		return s.crowds.WatchAhead(ctx, mine, plan.Reach, plan.Known, func(read store.Ahead) {
			q.step(func() []core.Effect { return q.core.ReadAhead(plan, read) })
		})
	}
	if err == nil {
		q.step(func() []core.Effect { return q.core.Turn(plan, first) })
	}
	return err
}

func (q *queue) reread(ctx context.Context, plan *core.Plan) error {
	if plan.Reach == 0 {
		read, err := q.read(ctx)
		if err == nil {
			q.step(func() []core.Effect { return q.core.Reread(plan, &read.Queue) })
		}
		return err
	}
	return within(ctx, callGrace, func(ctx context.Context) error {
		read, err := q.client.store.crowds.ReadAhead(ctx, plan.Mine.Claim, plan.Reach, plan.Known)
		if err == nil {
			q.step(func() []core.Effect { return q.core.ReadAhead(plan, read) })
		}
		return err
	})
}

// failWaiters ends the calls that would never hear of their turn.
func (q *queue) failWaiters(plan *core.Plan, cause error) {
	c := q.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range q.core.Claims() {
		if cl.State() == core.Waiting {
			c.claims[cl.Ref()].caller.abort(cause)
			q.runLocked(q.core.Leave(cl))
		}
	}
	q.runLocked(q.core.Broke(plan))
}
