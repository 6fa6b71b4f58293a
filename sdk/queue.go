package sdk

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

// queue is this client's business with one resource. It exists only while it is in use or was
// lately contended. Its methods need client.mu, unless they say otherwise.
type queue struct {
	client   *Client
	resource store.Resource
	// users counts the calls, claims and goroutines that need the queue to stay.
	users int

	claims           *claim
	placing, waiting int
	// unseen are waiting claims that are newer than the view.
	unseen                    []*claim
	firstLeaving, lastLeaving *claim

	view *view
	// cooling is set while the queue counts as contended, and ends that.
	cooling              *time.Timer
	contendedAt, heardAt time.Time
	// shared says that this client has made a claim here that can be admitted behind others.
	shared bool
	// settings are the latest caller's.
	settings *settings

	following bool
	// mirroring says that a watch owns the view, and synced that it has delivered one.
	mirroring, synced bool
	// turnOf is the waiter whose predecessor is being watched, if that is how the queue is followed.
	turnOf  *claim
	endStep context.CancelFunc

	reading  bool
	nextRead *sharedRead
}

// useQueue must be paired with release.
func (c *Client) useQueue(r store.Resource) *queue {
	q := c.queues[r]
	if q == nil {
		q = &queue{client: c, resource: r}
		c.queues[r] = q
	}
	q.users++
	return q
}

func (q *queue) release() {
	if q.users--; q.users == 0 {
		delete(q.client.queues, q.resource)
	}
}

func (q *queue) link(cl *claim) {
	q.users++
	q.count(cl.state, 1)
	if cl.next = q.claims; cl.next != nil {
		cl.next.prev = cl
	}
	q.claims = cl
}

func (q *queue) unlink(cl *claim) {
	if cl.prev == nil {
		q.claims = cl.next
	} else {
		cl.prev.next = cl.next
	}
	if cl.next != nil {
		cl.next.prev = cl.prev
	}
	cl.prev, cl.next = nil, nil
	q.settleDepartures(cl)
	q.release()
}

func (q *queue) count(state claimState, by int) {
	switch state {
	case placing:
		q.placing += by
	case waiting:
		q.waiting += by
	}
}

// local returns this client's claim for one of the store's, or nil.
func (q *queue) local(c *store.Claim) *claim {
	if l := q.client.leases[c.Lease]; l != nil {
		if cl := l.claims[c.ID]; cl != nil && cl.queue == q && cl.Token == c.Token {
			return cl
		}
	}
	return nil
}

// offer makes a reading of the queue the view, if it is newer and no watch provides that.
func (q *queue) offer(read *store.Queue) {
	if !q.mirroring && q.waiting > 0 && (q.view == nil || read.Horizon > q.view.horizon) {
		q.reset(read)
	}
}

func (q *queue) reset(read *store.Queue) {
	q.apply(store.Change{Reset: true, Joined: read.Claims, Horizon: read.Horizon})
}

// apply admits nobody until the whole change is in, so that a waiter whose claim went along
// with the holder's is not granted.
func (q *queue) apply(change store.Change) {
	if change.Reset {
		q.view = newView(len(change.Joined))
	}
	v := q.view
	for _, key := range change.Left {
		if e := v.byKey[key]; e != nil {
			q.left(e)
		}
	}
	for i := range change.Joined {
		c := &change.Joined[i]
		if c.Unreadable {
			q.reportUnreadable(c.Key)
		}
		if cl := q.local(c); cl == nil || !cl.handedOff() {
			v.append(c)
		}
	}
	v.horizon = change.Horizon
	q.admit()

	if change.Reset {
		q.unseen = q.unseen[:0]
		for cl := q.claims; cl != nil; cl = cl.next {
			if cl.state > placing && !q.judge(cl) && cl.state == waiting {
				q.unseen = append(q.unseen, cl)
			}
		}
	} else {
		q.unseen = slices.DeleteFunc(q.unseen, func(cl *claim) bool { return cl.state != waiting || q.judge(cl) })
	}
}

func (q *queue) left(e *entry) {
	q.view.remove(e)
	if cl := q.local(e.Claim); cl != nil {
		cl.lose(lossRemoved)
	}
}

func (q *queue) admit() {
	for e := range q.view.admit {
		if cl := q.local(e.Claim); cl != nil && cl.state == waiting {
			cl.setState(admitted)
		}
	}
}

// judge applies the view to a placed claim, and reports false if the view is too old for that.
func (q *queue) judge(cl *claim) bool {
	if q.view == nil || q.view.horizon < cl.Token {
		return false
	}
	e := q.view.find(&cl.Claim)
	cl.verdict(e != nil, e != nil && e.admitted)
	return true
}

func (cl *claim) verdict(present, holds bool) {
	switch {
	case !present:
		cl.lose(lossRemoved)
	case cl.state != waiting:
	case holds:
		cl.setState(admitted)
	case !cl.judged:
		cl.judged = true
		cl.caller.wake()
	}
}

func (q *queue) dropFromView(cl *claim) {
	if q.view == nil {
		return
	}
	if e := q.view.find(&cl.Claim); e != nil {
		q.view.remove(e)
		q.admit()
	}
}

func (q *queue) reportUnreadable(key string) {
	if report := &q.client.report; report.due("unreadable") {
		report.later(func() {
			report.warn("a record that cannot be read blocks a queue",
				slog.String("resource", q.resource.String()), slog.String("key", key))
		})
	}
}
