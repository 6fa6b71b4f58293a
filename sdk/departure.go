package sdk

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

// departure is a claim's way out of the store.
//
// This client's next waiter may go ahead as soon as a claim starts to leave. So that a Release
// which has returned is still seen by everyone, departures from one queue settle in the order
// they began: each after its own removal and all earlier ones.
type departure struct {
	next    *claim
	settled bool
	// waiter is closed when it settles. It is nil unless someone waits.
	waiter chan struct{}
	// failure is the last removal's error, if that was no answer.
	failure error
	// loss is what the removal showed to have happened before it.
	loss *Loss
}

// leave starts the departure. The caller must then have the claim removed.
func (cl *claim) leave() {
	q := cl.queue
	cl.caller = nil
	cl.setState(leaving)
	cl.stopTimer()
	if cl.Token == 0 {
		return
	}
	if q.lastLeaving == nil {
		q.firstLeaving = cl
	} else {
		q.lastLeaving.departure.next = cl
	}
	q.lastLeaving = cl
	if cl.handedOff() {
		q.dropFromView(cl)
	}
}

func (cl *claim) handedOff() bool { return cl.state == leaving && !cl.fenced && cl.Token != 0 }

// withdraw removes the claim in the background.
func (cl *claim) withdraw() {
	if cl.state < leaving {
		cl.leave()
		cl.keepRemoving(false)
	}
}

func (cl *claim) keepRemoving(resent bool) {
	c := cl.client()
	c.spawn(func() {
		err := c.persist(c.life, "remove", func(ctx context.Context) error {
			err := cl.remove(ctx, resent)
			resent = true
			return err
		})
		if !answered(err) {
			// The audit removes it as a stray, or the lease takes it along.
			c.mu.Lock()
			defer c.mu.Unlock()
			cl.forget()
		}
	})
}

// remove is one attempt, made without client.mu.
func (cl *claim) remove(ctx context.Context, resent bool) error {
	c := cl.client()
	c.mu.Lock()
	done := cl.state == gone
	c.mu.Unlock()
	if done {
		return nil
	}
	err := cl.lease.remote.Remove(ctx, cl.Claim)

	c.mu.Lock()
	defer c.mu.Unlock()
	if !answered(err) {
		cl.departure.failure = err
		return err
	}
	cl.departure.failure = nil
	cl.departure.loss = cl.lossShownBy(err, resent)
	cl.queue.dropFromView(cl)
	cl.forget()
	return nil
}

func (cl *claim) lossShownBy(answer error, resent bool) *Loss {
	if eviction, ok := errors.AsType[*store.Eviction](answer); ok {
		return lossByEviction(eviction)
	}
	switch {
	case errors.Is(answer, store.ErrNoClaim) && !resent:
		return lossRemoved
	case errors.Is(answer, store.ErrNoLease) && time.Now().Before(cl.lease.deadline):
		// Later than that, the lease may just have run out while the removal was held up.
		cl.lease.lose(lossRevoked)
		return lossRevoked
	}
	return nil
}

// settleDepartures runs when a claim has gone.
func (q *queue) settleDepartures(left *claim) {
	if q.firstLeaving != left && left.departure.next == nil && q.lastLeaving != left {
		left.departure.settle()
	}
	for cl := q.firstLeaving; cl != nil && cl.state == gone; cl = q.firstLeaving {
		q.firstLeaving, cl.departure.next = cl.departure.next, nil
		if q.firstLeaving == nil {
			q.lastLeaving = nil
		}
		cl.departure.settle()
	}
}

func (d *departure) settle() {
	d.settled = true
	if d.waiter != nil {
		close(d.waiter)
	}
}

// awaitSettled gives up client.mu until the departure has settled, patience runs out or cancel
// is closed, and reports which.
func (cl *claim) awaitSettled(patience time.Duration, cancel <-chan struct{}) bool {
	d := &cl.departure
	if d.settled {
		return true
	}
	if d.waiter == nil {
		d.waiter = make(chan struct{})
	}
	mu := &cl.client().mu
	mu.Unlock()
	select {
	case <-d.waiter:
	case <-time.After(patience):
	case <-cancel:
	}
	mu.Lock()
	return d.settled
}
