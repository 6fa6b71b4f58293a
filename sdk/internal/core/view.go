package core

import (
	"github.com/coco/coco/internal/list"
	"github.com/coco/coco/sdk/store"
)

// View is a queue as a client last saw it. It applies the admission rule one change at a time, so a
// change costs the same however long the queue is. The zero View is older than every claim.
type View struct {
	horizon int64
	entries list.List[entry]
	byKey   map[string]*list.Element[entry]
	// blocked is the first entry that is not admitted, and load is the entries before it.
	blocked *list.Element[entry]
	load    store.Load
	// leases counts entries by lease, to tell how many clients share the queue.
	leases map[store.LeaseID]int
	// clients is how many there were when a claim last joined. A view that only loses claims, as a
	// waiter moves to the front, says nothing of those that have come behind it.
	clients int
}

type entry struct {
	*store.Claim
	admitted bool
}

// Apply takes in a change, of which the first must be a Reset, and returns the claims that it names as having left.
func (v *View) Apply(change store.Change) (left []*store.Claim) {
	if change.Reset {
		*v = View{byKey: make(map[string]*list.Element[entry], len(change.Joined)), leases: map[store.LeaseID]int{}}
	}
	for _, key := range change.Left {
		if e := v.byKey[key]; e != nil {
			left = append(left, e.Value.Claim)
			v.remove(e.Value.Claim)
		}
	}
	for i := range change.Joined {
		c := &change.Joined[i]
		v.byKey[c.Key] = v.entries.PushBack(entry{Claim: c})
		if v.blocked == nil {
			v.blocked = v.entries.Back()
		}
		v.leases[c.Lease]++
		v.clients = len(v.leases)
	}
	v.horizon = change.Horizon
	return left
}

// Front returns the first claim, or nil.
func (v *View) Front() *store.Claim {
	if e := v.entries.Front(); e != nil {
		return e.Value.Claim
	}
	return nil
}

// find returns the entry of exactly this claim, or nil. Its key alone may be another claim's by now.
func (v *View) find(c *store.Claim) *list.Element[entry] {
	if e := v.byKey[c.Key]; e != nil && sameClaim(e.Value.Claim, c) {
		return e
	}
	return nil
}

func sameClaim(a, b *store.Claim) bool { return a.Token == b.Token && a.Ref() == b.Ref() }

func (v *View) remove(c *store.Claim) {
	e := v.find(c)
	if e == nil {
		return
	}
	if e.Value.admitted {
		v.load.Remove(e.Value.Claim)
	}
	if v.blocked == e {
		v.blocked = e.Next()
	}
	v.entries.Remove(e)
	delete(v.byKey, c.Key)
	if v.leases[c.Lease]--; v.leases[c.Lease] == 0 {
		delete(v.leases, c.Lease)
	}
}

// admit yields the claims that the rule admits now and did not before.
func (v *View) admit(yield func(*store.Claim) bool) {
	for v.blocked != nil && v.load.Admits(v.blocked.Value.Claim) {
		e := &v.blocked.Value
		e.admitted, v.blocked = true, v.blocked.Next()
		v.load.Add(e.Claim)
		if !yield(e.Claim) {
			return
		}
	}
}

func (v *View) verdict(cl *Claim) verdict {
	switch e := v.find(&cl.Claim); {
	case v.horizon < cl.Token:
		return unknown
	case e == nil:
		return absent
	case e.Value.admitted:
		return admitted
	}
	return behind
}

// hasRoom reports whether c would be admitted if it joined now.
func (v *View) hasRoom(c *store.Claim) bool { return v.blocked == nil && v.load.Admits(c) }

// keysBefore returns the keys of the claims ahead of c, other than those that stay.
func (v *View) keysBefore(c *store.Claim, stay []store.Claim) (keys []string) {
	stays := make(map[string]bool, len(stay))
	for i := range stay {
		stays[stay[i].Key] = true
	}
	for e := v.entries.Front(); e != nil && e.Value.Token <= c.Token && e.Value.Key != c.Key; e = e.Next() {
		if !stays[e.Value.Key] {
			keys = append(keys, e.Value.Key)
		}
	}
	return keys
}
