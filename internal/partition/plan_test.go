package partition

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// fleet takes a plan through joins and exits, by way of its stored form.
type fleet struct {
	*testing.T
	random  *rand.Rand
	token   int64
	members []Member
	plan    Plan
	owners  []int64
}

func newFleet(t *testing.T, seed uint64) *fleet {
	return &fleet{T: t, random: rand.New(rand.NewPCG(seed, 0)), token: 1_800_000_000_000_000}
}

func (f *fleet) join(count int) {
	f.token += 1 + f.random.Int64N(1e9)
	f.members = append(f.members, Member{f.token, count})
}

func (f *fleet) leave(rank int) { f.members = slices.Delete(f.members, rank, rank+1) }

// replan returns how many partitions have a new owner.
func (f *fleet) replan() (moves int) {
	f.Helper()
	next := f.plan.Next(f.members)
	parsed, ok := parsePlan(next.Value())
	if !ok || !slices.Equal(parsed.Seats, next.Seats) || !slices.Equal(parsed.Vacant, next.Vacant) {
		f.Fatalf("%+v came back from %q as %+v, %t", next, next.Value(), parsed, ok)
	}
	owners := parsed.Owners()
	for partition, owner := range owners {
		if partition >= len(f.owners) || owner != f.owners[partition] {
			moves++
		}
	}
	f.plan, f.owners = parsed, owners
	return moves
}

func (f *fleet) shares() map[int64]int {
	shares := map[int64]int{}
	for _, owner := range f.owners {
		shares[owner]++
	}
	return shares
}

func (f *fleet) checkBalance(count int) {
	f.Helper()
	shares, least, total := f.shares(), count/len(f.members), 0
	for _, m := range f.members {
		if total += shares[m.Token]; shares[m.Token] < least || shares[m.Token] > least+1 {
			f.Fatalf("one of %d members has %d of %d partitions", len(f.members), shares[m.Token], count)
		}
	}
	if total != count {
		f.Fatalf("the members have %d of %d partitions", total, count)
	}
}

func TestAJoinOrAnExitAnywhereMovesOnlyThatMembersShare(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		count := []int{1, 2, 7, 16, 100, 1024}[seed%6]
		t.Run(fmt.Sprintf("seed %d, count %d", seed, count), func(t *testing.T) {
			f := newFleet(t, seed)
			f.join(count)
			f.replan()
			for step := range 200 {
				// The fleet grows and shrinks by turns.
				if joins := f.random.IntN(10) < []int{8, 3}[step/50%2]; joins || len(f.members) == 1 {
					f.join(count)
					least := count / len(f.members)
					if moves := f.replan(); moves != f.shares()[f.token] || moves > min(least+1, 2*least) {
						t.Fatalf("step %d: a join moved %d, and the least is %d", step, moves, least)
					}
				} else {
					rank := f.random.IntN(len(f.members))
					least := f.shares()[f.members[rank].Token]
					f.leave(rank)
					if moves := f.replan(); moves != least {
						t.Fatalf("step %d: an exit moved %d, and the least is %d", step, moves, least)
					}
				}
				f.checkBalance(count)
			}
		})
	}
}

func TestManyChangesAtOnceLeaveABalancedPlanThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		f := newFleet(t, seed)
		count, most := 1+f.random.IntN(300), 0
		for range 50 {
			for range f.random.IntN(len(f.members) + 1) {
				f.leave(f.random.IntN(len(f.members)))
			}
			for range 1 + f.random.IntN(20) {
				f.join(count)
			}
			f.replan()
			f.checkBalance(count)
			if most = max(most, len(f.members)); len(f.plan.Seats) > most {
				t.Fatalf("seed %d: %d seats, for at most %d members", seed, len(f.plan.Seats), most)
			}
			if moves := f.replan(); moves != 0 {
				t.Fatalf("seed %d: with no change, %d partitions moved", seed, moves)
			}
		}
	}
}

func TestWithDifferentCountsEachPartitionGoesToAMemberThatServesIt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		f := newFleet(t, seed)
		counts := []int{1 + f.random.IntN(4), 1 + f.random.IntN(20), 1 + f.random.IntN(200)}
		for range 100 {
			if len(f.members) > 1 && f.random.IntN(2) == 0 {
				f.leave(f.random.IntN(len(f.members)))
			} else {
				f.join(counts[f.random.IntN(len(counts))])
			}
			if f.replan(); len(f.owners) != highestCount(f.members) {
				t.Fatalf("seed %d: %d partitions have owners among %+v", seed, len(f.owners), f.members)
			}
			for partition, owner := range f.owners {
				if !slices.ContainsFunc(f.members, func(m Member) bool { return m.Token == owner && partition < m.Count }) {
					t.Fatalf("seed %d: partition %d went to %d, among %+v", seed, partition, owner, f.members)
				}
			}
			if count := highestCount(f.members); !slices.ContainsFunc(f.members, func(m Member) bool { return m.Count != count }) {
				f.checkBalance(count)
			}
		}
	}
}

func TestAPlanOf400MembersFitsAUsersValue(t *testing.T) {
	f := newFleet(t, 1)
	for range 400 {
		f.token += 6 * 3600 * 1e6 // Redis counts microseconds, so these joined over 100 days.
		f.join(10_000)
	}
	if f.replan(); len(f.plan.Value()) > 4096 {
		t.Errorf("the plan has %d characters", len(f.plan.Value()))
	}
}

// Members of different releases must read a plan alike, so nothing here may change.
func TestThePlansFormatIsPinned(t *testing.T) {
	const value = "plan generation=7 count=16 base=1000 seats=2s,-1,0/12,-0,rs"
	want := Plan{7, []Member{{1100, 16}, {}, {1000, 12}, {}, {2000, 16}}, []int{3, 1}}
	if got, ok := parsePlan(value); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %t", got, ok)
	}
	owners := []int64{1100, 1100, 1100, 2000, 2000, 1000, 1000, 1000, 1000, 2000, 2000, 1100, 2000, 1100, 1100, 2000}
	if got := want.Owners(); !slices.Equal(got, owners) {
		t.Errorf("got the owners %#v", got)
	}
}

func FuzzParsePlan(f *testing.F) {
	for _, seats := range []string{"0", "0,-0", "-0", "", "0,-0,-0", "0,-1", "0,--0", "0/0", "0/9", "0,0", "0,zzzzzzzzzzzzzzzz", "0 more"} {
		f.Add("plan generation=1 count=4 base=1 seats=" + seats)
	}
	f.Add("plan generation=1 count=99999999999 base=1 seats=0")
	f.Add("plan generation=9223372036854775807 count=4 base=1 seats=0")
	f.Fuzz(func(t *testing.T, value string) {
		p, ok := parsePlan(value)
		if !ok {
			return
		}
		next := p.Next([]Member{{5, 3}})
		if _, ok := parsePlan(next.Value()); !ok || slices.Contains(p.Owners(), 0) || !slices.Equal(next.Owners(), []int64{5, 5, 5}) {
			t.Errorf("%q was accepted, and gives the owners %v and then %q", value, p.Owners(), next.Value())
		}
	})
}
