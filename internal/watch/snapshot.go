// Package watch turns a store's changes into a picture of who holds, who waits and what was
// lost. It knows no particular store and draws nothing.
//
// A [Watcher] keeps a [Picture] up to date, and hands out [Snapshot] values that never change.
package watch

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Snapshot is a whole store at one moment. Nothing that it points to ever changes.
type Snapshot struct {
	// At is when it was taken. It has every change made before AsOf.
	At, AsOf time.Time
	// Stale means that the store may have moved on since AsOf. Problem says why, if known.
	Stale   bool
	Problem error
	// Recalling means that details of the past are still being looked up.
	Recalling bool

	// Resources are in order of name and kind, and Clients in order of lease.
	Resources []*Resource
	Clients   []*Client
	// Losses and Evictions are those of about the last day, newest first.
	Losses    []*store.Loss
	Evictions []*store.EvictionInfo
	Strays    []store.Stray
	Deadlocks []Cycle
	// Events are the latest, oldest first.
	Events []*Event
	// Findings are the store's health, when the watcher checks it.
	Findings []store.Finding

	// Holders, Waiters and Unreadable count claims, and LostClaims those that went with the Losses.
	Holders, Waiters, Unreadable, LostClaims int
	// GrantsSeen and LossesSeen count since the first picture.
	GrantsSeen, LossesSeen int64
	// History has a sample for each of the last seconds, oldest first.
	History []Sample

	clients   map[store.LeaseID]*Client
	evictions map[store.ClaimRef]*store.EvictionInfo
	// lostOwners are those of the lost leases that still have claims.
	lostOwners map[store.LeaseID]store.Owner
	graph      waitGraph
}

// Sample is one second of activity.
type Sample struct{ Grants, Waiters int }

// Resource is a queue, a latch or both.
type Resource struct {
	store.Resource
	// Holders and Waiters are in queue order.
	Holders, Waiters []*Claim
	// Latch is nil for other kinds, and for a latch that has gone before its waiters.
	Latch *store.Latch

	// FrontLease and FrontNote are the first claim's. They spare a sort or a search of all
	// resources a visit to each claim, which would be most of its time.
	FrontLease store.LeaseID
	FrontNote  string
	// InUse is the holders' weight. MinLimit and MaxLimit are of the claims that have a limit.
	InUse, MinLimit, MaxLimit int
	Unreadable                int
	// Granted is when the oldest holder was admitted, and Queued when the oldest waiter came.
	Granted Span
	Queued  time.Time

	// nested says that some claim was made under a hold.
	nested bool
}

// Claim is a claim and what has been seen of it. Its times are never later than the moment
// they were learned, whatever other machines' clocks say.
type Claim struct {
	store.Claim
	Queued time.Time
	// Granted is zero while the claim waits.
	Granted Span
}

// Holds reports whether c is admitted.
func (c *Claim) Holds() bool { return !c.Granted.NotAfter.IsZero() }

// Span bounds a moment that may not have been witnessed.
type Span struct{ NotBefore, NotAfter time.Time }

// Client is a live lease and its claims.
type Client struct {
	store.LeaseInfo

	holds, waits []*Claim
	claims       int
	// list fills in the claims of every client, which most uses of a snapshot never need.
	list func()
}

// Holds are in the order of their resources.
func (c *Client) Holds() []*Claim {
	c.list()
	return c.holds
}

// Waits are in the order of their resources.
func (c *Client) Waits() []*Claim {
	c.list()
	return c.waits
}

// add sizes a list once, as growing it would be most of a snapshot's garbage.
func (c *Client) add(claim *Claim) {
	list := &c.waits
	if claim.Holds() {
		list = &c.holds
	}
	if *list == nil {
		*list = make([]*Claim, 0, c.claims)
	}
	*list = append(*list, claim)
}

// Now is the moment to measure ages from. A stale picture does not grow older.
func (s *Snapshot) Now() time.Time {
	if s.Stale {
		return s.AsOf
	}
	return s.At
}

// Age is the time from t until Now, and never negative.
func (s *Snapshot) Age(t time.Time) time.Duration { return max(s.Now().Sub(t), 0) }

// Resource returns nil if r has no claims and is no latch.
func (s *Snapshot) Resource(r store.Resource) *Resource {
	i, found := searchResources(s.Resources, r)
	if !found {
		return nil
	}
	return s.Resources[i]
}

// Client returns nil if the lease is not live.
func (s *Snapshot) Client(id store.LeaseID) *Client { return s.clients[id] }

// Owner is zero if the lease has no record.
func (s *Snapshot) Owner(id store.LeaseID) store.Owner {
	if c := s.clients[id]; c != nil {
		return c.Owner
	}
	return s.lostOwners[id]
}

// Eviction returns nil unless c's owner has been asked to give it up.
func (s *Snapshot) Eviction(c *Claim) *store.EvictionInfo { return s.evictions[c.Ref()] }

// Claims returns the whole queue in a new slice.
func (r *Resource) Claims() []*Claim { return slices.Concat(r.Holders, r.Waiters) }

// Find returns the claim that is the very same as c, or nil.
func (r *Resource) Find(c *store.Claim) *Claim {
	for _, claims := range [][]*Claim{r.Holders, r.Waiters} {
		if i, found := search(claims, c); found {
			return claims[i]
		}
	}
	return nil
}

// Successors are the waiters that would hold if c left.
func (r *Resource) Successors(c *Claim) []*Claim {
	var load store.Load
	var admitted []*Claim
	for _, other := range r.Claims() {
		if other.Key == c.Key {
			continue
		}
		if !load.Admits(&other.Claim) {
			break
		}
		load.Add(&other.Claim)
		if !other.Holds() {
			admitted = append(admitted, other)
		}
	}
	return admitted
}

// derive fills in what follows from the resources. It runs outside the watcher's lock.
func (s *Snapshot) derive() {
	for _, r := range s.Resources {
		s.Holders += len(r.Holders)
		s.Waiters += len(r.Waiters)
		s.Unreadable += r.Unreadable
		if r.nested {
			r.each(s.graph.add)
		}
	}
	for _, l := range s.Losses {
		s.LostClaims += len(l.Held) + len(l.Awaited)
	}
	list := sync.OnceFunc(s.listClaimsByClient)
	for _, c := range s.Clients {
		c.list = list
	}
	s.Deadlocks = s.graph.solve(s.Resources)

	slices.SortFunc(s.Clients, func(a, b *Client) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(s.Losses, func(a, b *store.Loss) int {
		return cmp.Or(b.NotAfter.Compare(a.NotAfter), b.NotBefore.Compare(a.NotBefore), cmp.Compare(b.ID, a.ID))
	})
	slices.SortFunc(s.Evictions, func(a, b *store.EvictionInfo) int {
		return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.Token, a.Token))
	})
	slices.SortFunc(s.Strays, func(a, b store.Stray) int { return strings.Compare(a.Key, b.Key) })
}

func (s *Snapshot) listClaimsByClient() {
	for _, r := range s.Resources {
		r.each(func(c *Claim) {
			if client := s.clients[c.Lease]; client != nil {
				client.add(c)
			}
		})
	}
}

func (r *Resource) each(visit func(*Claim)) {
	for _, claims := range [][]*Claim{r.Holders, r.Waiters} {
		for _, c := range claims {
			visit(c)
		}
	}
}

func compareResources(a, b store.Resource) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Compare(a.Kind, b.Kind)
}

func searchResources(sorted []*Resource, r store.Resource) (int, bool) {
	return slices.BinarySearchFunc(sorted, r, func(a *Resource, b store.Resource) int { return compareResources(a.Resource, b) })
}

// compareClaims gives queue order. Tokens tie only among records that cannot be read.
func compareClaims(a, b *store.Claim) int {
	if a.Token != b.Token {
		return cmp.Compare(a.Token, b.Token)
	}
	return strings.Compare(a.Key, b.Key)
}

func search(claims []*Claim, c *store.Claim) (int, bool) {
	return slices.BinarySearchFunc(claims, c, func(a *Claim, b *store.Claim) int { return compareClaims(&a.Claim, b) })
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
