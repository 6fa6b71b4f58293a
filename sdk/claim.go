package sdk

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/coco/coco/sdk/store"
)

// claimState only ever rises.
type claimState uint8

const (
	placing  claimState = iota // its write is in flight
	shown                      // a latch's waiter, in the queue only to be seen
	waiting                    // in the queue, behind others as far as is known
	admitted                   // the rule admits it, and its call has yet to take it
	held
	leaving // its removal is in flight
	gone
)

// claim is this client's side of a store claim. All its methods need client.mu, unless they
// say otherwise.
type claim struct {
	store.Claim
	lease *lease
	queue *queue
	// prev and next link the queue's local claims.
	prev, next *claim

	state claimState
	// loss is final. It makes a waiter queue again or fail, and ends a hold.
	loss *Loss
	// caller is the call to wake, until the claim is held or leaving.
	caller *call
	// judged says that the rule has been applied to it at least once.
	judged bool

	root   Hold
	nested map[*Hold]struct{}
	// running says that it counts in client.running.
	running bool
	// fenced forbids a local hand-off: a guarded write may be in flight until the claim has gone.
	fenced  bool
	holdEnd time.Time
	// timer runs to holdEnd, and after a loss to the end of the margin.
	timer    *time.Timer
	observed endings

	departure departure
}

func (cl *claim) client() *Client { return cl.lease.client }

func (cl *claim) setState(to claimState) {
	q := cl.queue
	q.count(cl.state, -1)
	q.count(to, 1)
	if cl.state == waiting && q.turnOf == cl {
		q.replan()
	}
	cl.state = to
	if cl.caller != nil {
		cl.caller.wake()
	}
}

// take turns an admitted claim into a hold.
func (cl *claim) take(limit time.Duration) {
	c := cl.client()
	cl.caller = nil
	cl.setState(held)
	cl.running = true
	c.running++
	if limit > 0 {
		cl.holdEnd = time.Now().Add(limit)
		cl.timer = time.AfterFunc(limit, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			_ = cl.lost()
		})
	}
}

// lost checks the deadlines against the clock, and returns the loss if there is one.
func (cl *claim) lost() *Loss {
	cl.lease.live()
	if cl.state == held && cl.loss == nil && !cl.holdEnd.IsZero() && !time.Now().Before(cl.holdEnd) {
		cl.lose(&Loss{LossMaxHold, "it was held for as long as WithMaxHold or WithWatchdog(false) allows"})
	}
	return cl.loss
}

func (cl *claim) lose(loss *Loss) {
	if cl.loss != nil || cl.state >= leaving {
		return
	}
	cl.loss = loss
	if cl.state != held {
		cl.caller.wake()
		return
	}
	c := cl.client()
	cause := &opError{"hold", &cl.Resource, loss}
	cl.endContexts(cause)
	cl.stopTimer()
	// The claim keeps others out for the margin, while the work stops. A lost lease does the
	// same for all its claims at once.
	if cl.lease.loss == nil {
		cl.timer = time.AfterFunc(cl.lease.terms.margin(), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if cl.state == held && !cl.lease.abandoned {
				cl.stopRunning()
				cl.withdraw()
			}
		})
	}
	observed := cl.observed
	cl.observed = nil
	c.report.surely(func() { cl.reportLoss(observed, cause) })
}

// reportLoss is called without client.mu.
func (cl *claim) reportLoss(observed endings, cause error) {
	report := &cl.client().report
	report.warn("hold lost", slog.String("kind", string(cl.Resource.Kind)),
		slog.String("name", cl.Resource.Name), slog.String("error", fmt.Sprint(cause)))
	report.ended(observed, cause)
}

func (cl *claim) endContexts(cause error) {
	cl.root.endContexts(cause)
	for h := range cl.nested {
		h.endContexts(cause)
	}
}

func (cl *claim) stopTimer() {
	if cl.timer != nil {
		cl.timer.Stop()
	}
}

// stopRunning stops Shutdown and Close from waiting for this claim.
func (cl *claim) stopRunning() {
	if c := cl.client(); cl.running {
		cl.running = false
		c.running--
		c.progressed()
	}
}

// forget drops a claim that is not in the store, or that the store will drop by itself.
func (cl *claim) forget() {
	if cl.state == gone {
		return
	}
	cl.setState(gone)
	cl.stopTimer()
	delete(cl.lease.claims, cl.ID)
	cl.lease.suspects.add(cl.Resource, copyLife*cl.lease.terms.interval)
	cl.queue.unlink(cl)
	cl.client().progressed()
}
