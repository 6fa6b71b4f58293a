package watch

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk/store"
)

// StuckAfter is how long a partition may take to move before it counts as stuck.
const StuckAfter = 30 * time.Second

// PartitionSet is the members of a set and its partitions.
type PartitionSet struct {
	// Count is the highest count that a member declares, and LeastCount the lowest. They differ
	// during a deploy that changes it.
	Count, LeastCount int
	// Members are in joining order.
	Members []Member
	// LeastShare and MostShare are the smallest and the largest share of a member.
	LeastShare, MostShare int
	// Claimed are the partitions that have an owner, in order. Some may be beyond the count.
	Claimed []Partition
	// Unowned counts the partitions below the count that have no owner.
	Unowned int

	// moves are oldest first.
	moves []Move
	// intended has the token of the member that should own each partition. It is nil without a plan.
	intended []int64
	byRef    map[store.ClaimRef]*Member
	byToken  map[int64]*Member
	// planned is when the members were last told to move partitions, as far as that is known.
	planned time.Time
}

// Member is a claim in a set's queue. Its Share is how many partitions it owns.
type Member struct {
	*Claim
	Count, Share int
}

// Partition is the queue of one partition, which is not empty.
type Partition struct {
	*Resource
	Number int
}

// Owner is the first claim on p, which holds it unless another program wrote it.
func (p Partition) Owner() *Claim {
	if len(p.Holders) == 0 {
		return p.Waiters[0]
	}
	return p.Holders[0]
}

// Move is a partition whose owner is to give it up, and has been since that moment or earlier.
type Move struct {
	Partition
	Since time.Time
}

// Moves divides the partitions that are to change hands into those that are stuck and the rest, oldest first.
func (s *Snapshot) Moves(set *PartitionSet) (stuck, moving []Move) {
	n := sort.Search(len(set.moves), func(i int) bool { return s.Age(set.moves[i].Since) < StuckAfter })
	return set.moves[:n:n], set.moves[n:]
}

// Partition reports false if the partition has no owner.
func (set *PartitionSet) Partition(number int) (Partition, bool) {
	i, found := searchPartitions(set.Claimed, number)
	if !found {
		return Partition{}, false
	}
	return set.Claimed[i], true
}

// MemberOf returns the member that made a claim on a partition, or nil if that has left.
func (set *PartitionSet) MemberOf(c *Claim) *Member { return set.byRef[c.Under] }

// Intended returns the member to which the plan gives a partition, or nil.
func (set *PartitionSet) Intended(number int) *Member {
	if number >= len(set.intended) {
		return nil
	}
	return set.byToken[set.intended[number]]
}

// MovingSince reports false if p is where it should be.
func (set *PartitionSet) MovingSince(p Partition) (time.Time, bool) {
	if len(p.Waiters) > 0 {
		return p.Queued, true
	}
	member := set.MemberOf(p.Owner())
	if member != nil && (set.intended == nil || set.Intended(p.Number) == member) {
		return time.Time{}, false
	}
	return later(set.planned, p.Owner().Queued), true
}

// UnownedNumbers yields the partitions that have no owner, in order.
func (set *PartitionSet) UnownedNumbers() iter.Seq[int] {
	return func(yield func(int) bool) {
		claimed := set.Claimed
		for number := range set.Count {
			if len(claimed) > 0 && claimed[0].Number == number {
				claimed = claimed[1:]
			} else if !yield(number) {
				return
			}
		}
	}
}

// Shares lists the numbers of each member's partitions, in order.
func (set *PartitionSet) Shares() map[*Claim][]int {
	shares := make(map[*Claim][]int, len(set.Members))
	for _, p := range set.Claimed {
		if m := set.MemberOf(p.Owner()); m != nil {
			shares[m.Claim] = append(shares[m.Claim], p.Number)
		}
	}
	return shares
}

func searchPartitions(sorted []Partition, number int) (int, bool) {
	return slices.BinarySearchFunc(sorted, number, func(p Partition, number int) int { return cmp.Compare(p.Number, number) })
}

// setState is a partition set as it changes. A change only marks its partition, and the sums are
// made once for each snapshot in which the set has changed.
type setState struct {
	queues map[int]*queue
	// frozen are the partitions of the last snapshot, and dirty those that have changed since.
	frozen []Partition
	dirty  map[int]struct{}
	// changed is when a claim last left the set's own queue, or when the set was first seen.
	changed time.Time
	// intended is worked out once for each plan, whose claim has planToken.
	intended  []int64
	planToken int64
}

func newSetState(now time.Time) *setState {
	return &setState{queues: map[int]*queue{}, dirty: map[int]struct{}{}, changed: now}
}

// isPlan reports whether c is a set's own bookkeeping, which operators are not shown.
func isPlan(c *store.Claim) bool {
	if c.Resource.Kind != store.KindPartitionSet || c.Unreadable {
		return false
	}
	_, isMember := partition.ParseMember(c)
	return !isMember
}

// freeze is given the claims of the set's own queue.
func (st *setState) freeze(claims []*Claim) *PartitionSet {
	if len(st.dirty) > 0 {
		st.frozen = merge(st.frozen, st.dirty, cmp.Compare, searchPartitions, func(number int) (Partition, bool) {
			if q := st.queues[number]; q != nil {
				return Partition{q.freeze(), number}, true
			}
			return Partition{}, false
		})
		st.dirty = map[int]struct{}{}
	}
	set := st.readMembers(claims)
	set.Claimed, set.Unowned = st.frozen, set.Count
	for _, p := range set.Claimed {
		if p.Number < set.Count {
			set.Unowned--
		}
		if m := set.MemberOf(p.Owner()); m != nil {
			m.Share++
		}
		if since, moving := set.MovingSince(p); moving {
			set.moves = append(set.moves, Move{p, since})
		}
	}
	slices.SortFunc(set.moves, func(a, b Move) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Number, b.Number)) })
	if len(set.Members) > 0 {
		set.LeastShare, set.LeastCount = set.Members[0].Share, set.Count
	}
	for _, m := range set.Members {
		set.LeastShare, set.MostShare = min(set.LeastShare, m.Share), max(set.MostShare, m.Share)
		set.LeastCount = min(set.LeastCount, m.Count)
	}
	return set
}

// readMembers remembers no plan whose claim has gone, so a set looks the same however long it has been watched.
func (st *setState) readMembers(claims []*Claim) *PartitionSet {
	stored, byToken := make([]*store.Claim, len(claims)), make(map[int64]*Claim, len(claims))
	for i, c := range claims {
		stored[i], byToken[c.Token] = &c.Claim, c
	}
	read := partition.State{}.Read(stored)
	if read.PlanToken != st.planToken {
		st.intended, st.planToken = read.Plan.Owners(), read.PlanToken
	}
	set := &PartitionSet{
		Members: make([]Member, len(read.Members)), intended: st.intended, planned: st.changed,
		byRef: map[store.ClaimRef]*Member{}, byToken: map[int64]*Member{},
	}
	if read.Published {
		set.planned = byToken[read.PlanToken].Queued
	}
	for i, m := range read.Members {
		member := &set.Members[i]
		*member = Member{Claim: byToken[m.Token], Count: m.Count}
		set.byRef[member.Ref()], set.byToken[m.Token], set.Count = member, member, max(set.Count, m.Count)
	}
	return set
}
