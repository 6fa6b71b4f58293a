package sdk

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// linger is how long a queue counts as contended, and keeps its watch, after its last waiter.
	linger = 2 * time.Second
	// crowd is the number of clients in a queue beyond which each stops following every change,
	// since that costs clients times changes.
	crowd = 8
)

// contended notes that this client has met others in the queue.
func (q *queue) contended() {
	c := q.client
	q.contendedAt = time.Now()
	if q.cooling != nil || c.hasStopped() {
		return
	}
	q.users++
	q.heardAt = q.contendedAt
	q.cooling = time.AfterFunc(min(linger, q.settings.terms().interval), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if q.cooling != nil {
			q.checkUp()
		}
	})
}

// checkUp drops what a quiet queue no longer needs. Unless the store checks its own watches, it
// also reopens one that has been silent for a whole renewal interval, so that a lost notification
// cannot leave a waiter stuck.
func (q *queue) checkUp() {
	interval := q.settings.terms().interval
	if q.waiting == 0 && time.Since(q.contendedAt) >= linger {
		q.forgetContention()
		return
	}
	silence := interval
	if !q.synced {
		silence = max(interval, callGrace) // A watch that is still opening must get time to.
	}
	_, checked := q.client.store.(store.SelfChecker)
	if !checked && q.waiting > 0 && time.Since(q.heardAt) >= silence {
		q.replan()
	}
	q.cooling.Reset(min(linger, interval))
}

func (q *queue) forgetContention() {
	if q.cooling != nil {
		q.cooling.Stop()
		q.cooling, q.view, q.unseen = nil, nil, nil
		q.replan()
		q.release()
	}
}

// follow makes sure that a new waiter will hear of its turn.
func (q *queue) follow(cl *claim) {
	switch {
	case !q.following:
		q.following = true
		q.users++
		q.client.spawn(q.run)
	case q.turnOf != nil && (q.shared || cl.Token < q.turnOf.Token):
		q.replan()
	}
}

// replan ends the present step of run. What that step still delivers is ignored.
func (q *queue) replan() {
	if q.endStep != nil {
		q.endStep()
	}
	q.mirroring, q.synced, q.turnOf, q.endStep = false, false, nil, nil
}

// run follows the queue for as long as this client has waiters in it. It takes client.mu itself.
func (q *queue) run() {
	c := q.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.patrol(q)
	for q.waiting > 0 && c.life.Err() == nil {
		ctx, cancel := context.WithCancel(c.life)
		q.endStep, q.heardAt = cancel, time.Now()
		step := q.plan()
		c.mu.Unlock()
		err := c.keepWatching(ctx, step)
		if err != nil && answered(err) {
			sleep(ctx, backoff(0)) // No such answer is expected here, so do not spin on one.
		}
		c.mu.Lock()
		q.replan()
		if errors.Is(err, store.ErrRefused) {
			q.failWaiters(unavailable(err))
		}
	}
	q.following = false
	c.stopPatrolling(q)
	q.release()
}

func (q *queue) failWaiters(cause error) {
	for cl := q.claims; cl != nil; cl = cl.next {
		if cl.state == waiting {
			cl.caller.abort(cause)
			cl.withdraw()
		}
	}
}

func (q *queue) plan() func(context.Context) error {
	if !q.crowded() {
		q.mirroring = true
		return q.mirror
	}
	// This client's first waiter can only be admitted once the claim just ahead of it has left, so it
	// is enough to watch that one claim.
	e, cl := q.firstWaiter()
	if cl == nil {
		return q.refresh
	}
	q.turnOf = cl
	mine, ahead := *e.Claim, *e.prev.Claim
	return func(ctx context.Context) error { return q.awaitTurn(ctx, mine, ahead) }
}

// firstWaiter returns the foremost of this client's waiters that the view has, or nils.
func (q *queue) firstWaiter() (*entry, *claim) {
	if q.view == nil || q.waiting == 0 {
		return nil, nil
	}
	for e := q.view.next; e != nil; e = e.next {
		if cl := q.local(e.Claim); cl != nil && cl.state == waiting {
			return e, cl
		}
	}
	return nil, nil
}

func (q *queue) crowded() bool {
	_, canAwaitTurn := q.client.store.(store.TurnWaiter)
	return canAwaitTurn && !q.shared && q.view != nil && q.view.clients > crowd
}

// The steps of run take client.mu themselves. A step whose ctx has ended has been replaced.

func (q *queue) mirror(ctx context.Context) error {
	c := q.client
	c.mu.Lock()
	q.synced = false
	notifier, polls := c.notifier(q.settings.pollInterval)
	c.mu.Unlock()
	return notifier.WatchQueue(ctx, q.resource, func(change store.Change) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		q.synced, q.heardAt = !polls, time.Now()
		q.apply(change)
		if q.crowded() || polls && q.waiting == 0 {
			q.replan()
		}
	})
}

func (q *queue) awaitTurn(ctx context.Context, mine, ahead store.Claim) error {
	c := q.client
	first, err := c.store.(store.TurnWaiter).AwaitTurn(ctx, mine, ahead)
	if err != nil {
		return err
	}
	if !first {
		return q.refresh(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		for q.view.first != nil && q.view.first.Token < mine.Token {
			q.left(q.view.first)
		}
		q.admit()
	}
	return nil
}

func (q *queue) refresh(ctx context.Context) error {
	read, err := q.read(ctx)
	if err != nil {
		return err
	}
	q.client.mu.Lock()
	defer q.client.mu.Unlock()
	// An equal horizon may still be news: a store need not raise it when a claim leaves.
	if ctx.Err() == nil && read.Horizon >= q.view.horizon {
		q.reset(&read.Queue)
	}
	return nil
}
