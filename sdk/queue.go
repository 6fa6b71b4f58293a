package sdk

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// queue is the shell round the core of one resource: it carries out the core's effects. It exists only
// while the resource is in use, or was lately contended.
type queue struct {
	client   *Client
	resource store.Resource
	reads    sharedReads

	// The rest is guarded by client.mu.
	core *core.Queue
	// users counts the calls that need the queue to stay, and settings are the latest one's.
	users    int
	settings *settings
	// endPlan stops the goroutine that follows the queue. It is nil while the plan is Idle.
	endPlan context.CancelFunc
}

// useQueue must be paired with stopUsing. The settings are nil for a call that only reads.
func (c *Client) useQueue(r store.Resource, set *settings) *queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queueLocked(r, set)
	q.users++
	return q
}

// queueLocked returns a queue that is dropped again unless it gets a user or a claim.
func (c *Client) queueLocked(r store.Resource, set *settings) *queue {
	q := c.queues[r]
	if q == nil {
		q = &queue{client: c, resource: r, core: core.New(c.store.following)}
		c.queues[r] = q
	}
	q.settings = cmp.Or(set, q.settings)
	return q
}

func (q *queue) stopUsing() {
	q.step(func() []core.Effect {
		q.users--
		return nil
	})
}

// step gives the core an event, and carries out the effects.
func (q *queue) step(event func() []core.Effect) {
	q.client.mu.Lock()
	defer q.client.mu.Unlock()
	q.runLocked(event())
}

// runLocked carries out the effects of one event. None of them waits, and none causes another event
// before runLocked has returned.
func (q *queue) runLocked(effects []core.Effect) {
	c := q.client
	for _, e := range effects {
		var cl *claim
		if e.Claim != nil {
			cl = c.claims[e.Claim.Ref()]
			cl.wakeLocked()
		}
		switch e.Action {
		case core.Grant:
			// Every effect on a claim wakes its caller, just above. That is all that a grant needs: the
			// caller goes on from acquisition.await, and takes its hold.
		case core.Lose:
			cl.loss = cmp.Or(cl.loss, lossRemoved)
			cl.tellHolderLocked()
		case core.Remove:
			cl.startRemovalLocked()
		case core.Settle:
			delete(c.claims, cl.Ref())
			close(cl.settled)
		case core.Follow:
			q.followLocked(e.Plan)
		case core.ScheduleTick:
			q.scheduleTickLocked()
		case core.ReportUnreadable:
			c.report.warnEvery(failureLogInterval, "a record that cannot be read blocks a queue",
				slog.String("resource", q.resource.String()), slog.String("key", e.Key))
		}
	}
	// A late report may come to a queue that has been dropped, and replaced.
	if q.users == 0 && q.core.Unused() && c.queues[q.resource] == q {
		delete(c.queues, q.resource)
	}
}

// scheduleTickLocked has a silent watch reopened after a renewal interval, unless the store checks its own.
// Ticks end with the client.
func (q *queue) scheduleTickLocked() {
	patience := q.settings.terms().Interval
	after := min(core.Linger, patience)
	if q.client.store.checksWatches {
		patience = 0
	}
	if q.client.renewing.Err() == nil {
		time.AfterFunc(after, func() { q.step(func() []core.Effect { return q.core.Tick(after, patience) }) })
	}
}
