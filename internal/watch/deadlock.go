package watch

import (
	"iter"
	"slices"

	"github.com/coco/coco/sdk/store"
)

// Wait is an edge of the wait-for graph.
type Wait struct{ Waiter, Blocker *Claim }

// Cycle is a deadlock: the waiter of each edge asked under the blocker of the edge before.
// It lasts until one of them gives up or is evicted.
type Cycle []Wait

// Jam says how a deadlock affects a resource.
type Jam int

// The kinds of jam.
const (
	NoJam Jam = iota
	// BehindDeadlock has waiters that cannot be granted while some deadlock lasts.
	BehindDeadlock
	InDeadlock
)

// waitGraph links claims to the holds that they were made under.
type waitGraph struct {
	inner map[store.ClaimRef][]*Claim
	outer map[store.ClaimRef]*Claim
	jams  map[store.Resource]Jam
}

// Jam says whether r is in or behind a deadlock.
func (s *Snapshot) Jam(r store.Resource) Jam { return s.graph.jams[r] }

// Under returns the hold that c was made under, or nil.
func (s *Snapshot) Under(c *Claim) *Claim { return s.graph.outer[c.Under] }

// WaitsUnder returns the waiters that were made under hold, at any depth. The holder is
// unlikely to release before they are granted.
func (s *Snapshot) WaitsUnder(hold *Claim) []*Claim {
	var waits []*Claim
	seen := map[*Claim]bool{hold: true}
	for next := []*Claim{hold}; len(next) > 0; next = next[1:] {
		for _, c := range s.graph.inner[next[0].Ref()] {
			if !c.Holds() {
				waits = append(waits, c)
			} else if !seen[c] {
				seen[c], next = true, append(next, c)
			}
		}
	}
	return waits
}

func (g *waitGraph) add(c *Claim) {
	if c.Under == (store.ClaimRef{}) {
		return
	}
	if g.inner == nil {
		g.inner = map[store.ClaimRef][]*Claim{}
	}
	g.inner[c.Under] = append(g.inner[c.Under], c)
}

// rehearsal plays a queue forward, on the hope that every holder releases once the claims
// that it made under its hold have been granted and released.
type rehearsal struct {
	claims []*Claim
	// The claims before next have been admitted. Those that cannot release yet are in load.
	next int
	load store.Load
}

type solver struct {
	*waitGraph
	queues map[store.Resource]*rehearsal
	// unfinished counts the claims under each hold that have yet to release.
	unfinished map[store.ClaimRef]int
	// blocking are admitted, and wait for claims under them.
	blocking map[*Claim]bool
	finished map[*Claim]bool
	work     []*rehearsal
}

// solve finds what could never be granted, even if all else were released. A mere cycle is not
// enough: a semaphore may have other holders that are free to finish. It takes linear time.
func (g *waitGraph) solve(resources iter.Seq[*Resource]) []Cycle {
	if len(g.inner) == 0 {
		return nil
	}
	g.outer, g.jams = map[store.ClaimRef]*Claim{}, map[store.Resource]Jam{}
	s := solver{
		waitGraph: g, queues: map[store.Resource]*rehearsal{}, unfinished: map[store.ClaimRef]int{},
		blocking: map[*Claim]bool{}, finished: map[*Claim]bool{},
	}
	for r := range resources {
		s.consider(r)
	}
	involved := slices.Clone(s.work)
	for ; len(s.work) > 0; s.work = s.work[1:] {
		s.advance(s.work[0])
	}
	return s.cycles(involved)
}

func (s *solver) consider(r *Resource) {
	linked := r.nested
	r.each(func(c *Claim) {
		if inner := s.inner[c.Ref()]; len(inner) > 0 {
			s.outer[c.Ref()], s.unfinished[c.Ref()], linked = c, len(inner), true
		}
	})
	if linked {
		q := &rehearsal{claims: r.Claims()}
		s.queues[r.Resource], s.work = q, append(s.work, q)
	}
}

func (s *solver) advance(q *rehearsal) {
	for q.next < len(q.claims) {
		// Anyone may count a latch down, so its waiters are never known to be stuck.
		c := q.claims[q.next]
		if c.Resource.Kind.CanHold() && !q.load.Admits(&c.Claim) {
			return
		}
		q.next++
		if s.outer[c.Ref()] == c && s.unfinished[c.Ref()] > 0 {
			s.blocking[c] = true
			q.load.Add(&c.Claim)
		} else {
			s.finish(c)
		}
	}
}

// finish releases c, and then each hold above it that was waiting only for that.
func (s *solver) finish(c *Claim) {
	for {
		s.finished[c] = true
		// A partition's claim is not counted among those under its member.
		if _, _, isPartition := SetOf(c.Resource); isPartition {
			return
		}
		if c = s.outer[c.Under]; c == nil {
			return
		}
		if s.unfinished[c.Ref()]--; s.unfinished[c.Ref()] > 0 || !s.blocking[c] {
			return
		}
		q := s.queues[c.Resource]
		delete(s.blocking, c)
		q.load.Remove(&c.Claim)
		s.work = append(s.work, q)
	}
}

// cycles follows each stuck claim to one that it waits for, until it comes round.
func (s *solver) cycles(queues []*rehearsal) []Cycle {
	blockers := map[store.Resource]*Claim{}
	var starts []*Claim
	for _, q := range queues {
		if q.next == len(q.claims) {
			continue
		}
		// Only what weighs on the load can keep the next claim out.
		if i := slices.IndexFunc(q.claims, func(c *Claim) bool { return s.blocking[c] }); i >= 0 {
			blocker := q.claims[i]
			blockers[blocker.Resource], s.jams[blocker.Resource] = blocker, BehindDeadlock
			starts = append(starts, blocker)
		}
	}
	follow := func(c *Claim) *Claim {
		if !s.blocking[c] {
			return blockers[c.Resource]
		}
		inner := s.inner[c.Ref()]
		return inner[slices.IndexFunc(inner, func(c *Claim) bool { return !s.finished[c] })]
	}

	var cycles []Cycle
	visited := map[*Claim]bool{}
	for _, c := range starts {
		var path []*Claim
		for ; c != nil && !visited[c]; c = follow(c) {
			visited[c], path = true, append(path, c)
		}
		var cycle Cycle
		if from := slices.Index(path, c); from >= 0 {
			for _, waiter := range path[from:] {
				if !s.blocking[waiter] {
					cycle = append(cycle, Wait{Waiter: waiter, Blocker: follow(waiter)})
					s.jams[waiter.Resource] = InDeadlock
				}
			}
		}
		if len(cycle) > 0 {
			cycles = append(cycles, cycle)
		}
	}
	return cycles
}
