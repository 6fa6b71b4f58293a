package partition

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// gathering is how long newcomers wait for a plan, so that many which start together get only a few.
	gathering = 100 * time.Millisecond
	// deputyDelay is how long each rank of deputies leaves to the older members before it publishes.
	deputyDelay = 200 * time.Millisecond
)

// State is what a reader knows of a set. The zero State knows nothing.
type State struct {
	// Members are in joining order.
	Members []Member
	// Plan is the plan in force: of all that the reader has seen, the one with the highest generation, and of
	// those the earliest. So a plan that a slow member made from an old picture displaces nothing.
	Plan Plan
	// Publisher is the claim of the member that published Plan.
	Publisher store.ClaimRef
	// PlanToken is the token of Plan's claim, and Published says that the claim is still in the queue. It goes
	// with its publisher, and the others carry on from the plan as they remember it.
	PlanToken int64
	Published bool
}

// Read returns the state after s, given all the claims that the set's queue now has, in token order.
func (s State) Read(claims []*store.Claim) State {
	s.Members, s.Published = make([]Member, 0, len(claims)), false
	blocked := false
	for _, c := range claims {
		// A member behind a record that cannot be read is not admitted, and so does no work.
		blocked = blocked || c.Unreadable
		if m, ok := ParseMember(c); ok && !blocked {
			s.Members = append(s.Members, m)
		} else if c.Token == s.PlanToken {
			s.Published = true
		} else if p, ok := parsePlan(c.Value); ok && s.yieldsTo(p, c.Token) {
			s.Plan, s.Publisher, s.PlanToken, s.Published = p, c.Under, c.Token, true
		}
	}
	return s
}

func (s State) yieldsTo(p Plan, token int64) bool {
	return p.Generation > s.Plan.Generation || p.Generation == s.Plan.Generation && token < s.PlanToken
}

// Rank is how many members are older than the one with this token, or -1 if that is no member.
func (s State) Rank(token int64) int {
	return slices.IndexFunc(s.Members, func(m Member) bool { return m.Token == token })
}

// Outdated reports whether the set needs a new plan.
func (s State) Outdated() bool { return !s.Published || !maps.Equal(s.seated(), setOf(s.Members)) }

func (s State) seated() map[Member]bool {
	seated := setOf(s.Plan.Seats)
	delete(seated, Member{})
	return seated
}

// Patience is how long the member of this rank lets a plan be outdated before it publishes the next.
//
// That is the oldest member's job, but it may be dead, with a lease that has yet to run out. So the next one
// steps in after a delay, then the next two, the next four and so on.
func (s State) Patience(rank int) time.Duration {
	patience := time.Duration(bits.Len(uint(rank))) * deputyDelay
	present := setOf(s.Members)
	for m := range s.seated() {
		if !present[m] {
			return patience // Its partitions have no owner.
		}
	}
	return patience + gathering
}
