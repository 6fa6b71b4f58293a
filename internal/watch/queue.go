package watch

import (
	"slices"

	"github.com/coco/coco/sdk/store"
)

// queue is a resource as it changes. Its claims are shared with snapshots, so one that changes
// is replaced by a copy.
type queue struct {
	resource store.Resource
	claims   []*Claim
	// The first held of the claims are admitted, and make up load.
	held  int
	load  store.Load
	latch *store.Latch
	// touched is set only during a step.
	touched bool
}

func (q *queue) empty() bool { return len(q.claims) == 0 && q.latch == nil }

// remove takes out the claims at these places in one pass, as a lease may take thousands.
func (q *queue) remove(places []int) {
	slices.Sort(places)
	kept, held := places[0], q.held
	for i, place := range places {
		if place < held {
			q.load.Remove(&q.claims[place].Claim)
			q.held--
		}
		end := len(q.claims)
		if i+1 < len(places) {
			end = places[i+1]
		}
		kept += copy(q.claims[kept:], q.claims[place+1:end])
	}
	clear(q.claims[kept:])
	q.claims = q.claims[:kept]
}

// insert is quick at the back, where every claim arrives that was not tampered with.
func (q *queue) insert(c *Claim) {
	place, _ := search(q.claims, &c.Claim)
	if place < q.held {
		// It may displace holders, so those behind it are judged again.
		for i, behind := range q.claims[place:q.held] {
			q.load.Remove(&behind.Claim)
			q.claims[place+i] = &Claim{Claim: behind.Claim, Queued: behind.Queued}
		}
		q.held = place
	}
	q.claims = slices.Insert(q.claims, place, c)
}

// admit applies the rule to the waiters, and replaces each that it admits by what grant returns.
func (q *queue) admit(grant func(*Claim) *Claim) {
	for ; q.held < len(q.claims) && q.load.Admits(&q.claims[q.held].Claim); q.held++ {
		q.claims[q.held] = grant(q.claims[q.held])
		q.load.Add(&q.claims[q.held].Claim)
	}
}

// freeze copies the queue for snapshots.
func (q *queue) freeze() *Resource {
	claims := slices.Clone(q.claims)
	r := &Resource{Resource: q.resource, Holders: claims[:q.held:q.held], Waiters: claims[q.held:], Latch: q.latch}
	if len(claims) > 0 {
		r.FrontLease, r.FrontNote = claims[0].Lease, claims[0].Note
	}
	for i, c := range claims {
		r.nested = r.nested || c.Under != store.ClaimRef{}
		if c.Unreadable {
			r.Unreadable++
		} else if c.Limit != store.NoLimit {
			r.MaxLimit = max(r.MaxLimit, c.Limit)
			if r.MinLimit == 0 || c.Limit < r.MinLimit {
				r.MinLimit = c.Limit
			}
		}
		switch {
		case i == 0 && q.held > 0:
			r.InUse, r.Granted = c.Weight, c.Granted
		case i < q.held:
			r.InUse += c.Weight
			r.Granted = Span{earlier(r.Granted.NotBefore, c.Granted.NotBefore), earlier(r.Granted.NotAfter, c.Granted.NotAfter)}
		case i == q.held:
			r.Queued = c.Queued
		default:
			r.Queued = earlier(r.Queued, c.Queued)
		}
	}
	return r
}
