package watch

import (
	"cmp"
	"slices"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk/store"
)

// IsStanding reports whether claims of this kind are meant to last as long as their processes. Neither
// a long hold nor a queue is then a sign of trouble.
func IsStanding(kind store.Kind) bool {
	return HasStandbys(kind) || HasMembers(kind) || kind == store.KindPartition
}

// HasStandbys reports whether the waiters of this kind are there only to take over.
func HasStandbys(kind store.Kind) bool {
	return kind == store.KindElection || kind == store.KindSchedule
}

// HasMembers reports whether the holders of this kind are members.
func HasMembers(kind store.Kind) bool {
	return kind == store.KindGroup || kind == store.KindPartitionSet
}

// Holds is what r adds to a count of holds. A group or a partition set is one, however large.
func (r *Resource) Holds() int {
	if HasMembers(r.Kind) {
		return 1
	}
	return len(r.Holders)
}

// Waits is what r adds to a count of waiters, which leaves out standbys.
func (r *Resource) Waits() int { return waits(r.Kind, len(r.Waiters)) }

func waits(kind store.Kind, queued int) int {
	if IsStanding(kind) {
		return 0
	}
	return queued
}

// SetOf returns the set that a partition belongs to, and reports false for any other resource.
func SetOf(r store.Resource) (set store.Resource, number int, ok bool) {
	if r.Kind != store.KindPartition {
		return store.Resource{}, 0, false
	}
	name, number, ok := partition.ParseResource(r)
	return store.Resource{Kind: store.KindPartitionSet, Name: name}, number, ok
}

// Holding is one claim, or all that one client has in a partition set.
type Holding struct {
	store.Resource
	// For a set, Claim is the member's if that is among the claims, and otherwise a partition's.
	Claim      *store.Claim
	Partitions []int
}

// Fold lists claims in their order, with one Holding for each partition set.
func Fold(claims []store.Claim) []Holding {
	return fold(len(claims), func(i int) *store.Claim { return &claims[i] })
}

// FoldLive is [Fold] for the claims of a snapshot.
func FoldLive(claims []*Claim) []Holding {
	return fold(len(claims), func(i int) *store.Claim { return &claims[i].Claim })
}

func fold(n int, claim func(int) *store.Claim) []Holding {
	all, places := make([]Holding, 0, n), map[store.Resource]int{}
	ofSet := func(set store.Resource) *Holding {
		if _, listed := places[set]; !listed {
			places[set], all = len(all), append(all, Holding{Resource: set})
		}
		return &all[places[set]]
	}
	for i := range n {
		c := claim(i)
		switch set, number, isPartition := SetOf(c.Resource); {
		case isPartition:
			h := ofSet(set)
			h.Claim, h.Partitions = cmp.Or(h.Claim, c), append(h.Partitions, number)
		case isPlan(c):
		case c.Resource.Kind == store.KindPartitionSet:
			ofSet(c.Resource).Claim = c
		default:
			all = append(all, Holding{Resource: c.Resource, Claim: c})
		}
	}
	for _, place := range places {
		slices.Sort(all[place].Partitions)
	}
	return all
}
