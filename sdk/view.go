package sdk

import "github.com/coco/coco/sdk/store"

// view is a queue as this client last saw it, less the claims that it knows to be leaving. It
// applies the admission rule one change at a time. As claims only leave from ahead, an old view
// can only be too cautious about a claim that is in it.
type view struct {
	horizon     int64
	byKey       map[string]*entry
	first, last *entry
	// next is the first entry that is not admitted, and load is those before it.
	next *entry
	load store.Load
	// leases counts entries by lease, to tell how many clients share the queue.
	leases map[store.LeaseID]int
	// clients is how many there were when a claim last joined. A view that only loses claims, as a
	// waiter moves to the front, says nothing of those that have come behind it.
	clients int
}

type entry struct {
	*store.Claim
	prev, next *entry
	admitted   bool
}

// ahead yields the claims before e, nearest first, and whether each is admitted.
func (e *entry) ahead(yield func(*store.Claim, bool) bool) {
	for e = e.prev; e != nil && yield(e.Claim, e.admitted); {
		e = e.prev
	}
}

func newView(size int) *view {
	return &view{byKey: make(map[string]*entry, size), leases: map[store.LeaseID]int{}}
}

func (v *view) append(c *store.Claim) {
	e := &entry{Claim: c, prev: v.last}
	if v.last == nil {
		v.first = e
	} else {
		v.last.next = e
	}
	v.last = e
	if v.next == nil {
		v.next = e
	}
	v.byKey[c.Key] = e
	v.leases[c.Lease]++
	v.clients = len(v.leases)
}

func (v *view) remove(e *entry) {
	if e.admitted {
		v.load.Remove(e.Claim)
	}
	if v.next == e {
		v.next = e.next
	}
	if e.prev == nil {
		v.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		v.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	delete(v.byKey, e.Key)
	if v.leases[e.Lease]--; v.leases[e.Lease] == 0 {
		delete(v.leases, e.Lease)
	}
}

// find returns the entry of exactly this claim, or nil.
func (v *view) find(c *store.Claim) *entry {
	if e := v.byKey[c.Key]; e != nil && sameClaim(e.Claim, c) {
		return e
	}
	return nil
}

func sameClaim(a, b *store.Claim) bool { return a.Token == b.Token && a.Ref() == b.Ref() }

// admit yields the entries that have become admitted.
func (v *view) admit(yield func(*entry) bool) {
	for v.next != nil && v.load.Admits(v.next.Claim) {
		e := v.next
		e.admitted, v.next = true, e.next
		v.load.Add(e.Claim)
		if !yield(e) {
			return
		}
	}
}

// hasRoom reports whether c would be admitted if it joined now.
func (v *view) hasRoom(c *store.Claim) bool { return v.next == nil && v.load.Admits(c) }
