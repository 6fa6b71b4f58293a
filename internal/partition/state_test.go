package partition

import (
	"slices"
	"testing"
	"time"

	"github.com/coco/coco/sdk/store"
)

func memberClaim(token int64) *store.Claim { return &store.Claim{Token: token, Value: MemberValue(8)} }

func planClaim(token, generation int64, members ...int64) *store.Claim {
	p := Plan{Generation: generation}
	for _, token := range members {
		p.Seats = append(p.Seats, Member{token, 8})
	}
	return &store.Claim{Token: token, Value: p.Value()}
}

func TestWhatAReaderMakesOfEachStateOfTheQueue(t *testing.T) {
	a, b, first := memberClaim(1), memberClaim(3), planClaim(2, 1, 1)
	second := planClaim(4, 2, 1, 3)
	var s State
	for _, step := range []struct {
		name   string
		claims []*store.Claim
		plan   int64
		// patience is the oldest member's, or -1 if the plan is up to date.
		patience time.Duration
	}{
		{"a member and no plan", []*store.Claim{a}, 0, gathering},
		{"its plan", []*store.Claim{a, first}, 2, -1},
		{"a newcomer", []*store.Claim{a, first, b}, 2, gathering},
		{"two next plans", []*store.Claim{a, first, b, second, planClaim(5, 2, 3, 1)}, 4, -1},
		{"a late plan from an old picture", []*store.Claim{a, b, second, planClaim(6, 1, 3)}, 4, -1},
		{"values of another release", []*store.Claim{a, b, second, {Token: 7, Value: "plan 2.0"}, {Token: 8, Value: "member count=0"}}, 4, -1},
		{"a member that is not admitted", []*store.Claim{a, b, second, {Token: 9, Unreadable: true}, memberClaim(10)}, 4, -1},
		{"the plan has gone", []*store.Claim{a, b}, 4, gathering},
		{"so has its publisher", []*store.Claim{b}, 4, 0},
		{"the successor's plan", []*store.Claim{b, planClaim(11, 3, 3)}, 11, -1},
	} {
		s = s.Read(step.claims)
		patience := time.Duration(-1)
		if s.Outdated() {
			patience = s.Patience(0)
		}
		if s.PlanToken != step.plan || patience != step.patience {
			t.Fatalf("%s: the plan is %d and the patience %v, want %d and %v", step.name, s.PlanToken, patience, step.plan, step.patience)
		}
	}
}

func TestDeputiesStepInByRanksThatDouble(t *testing.T) {
	s := State{}.Read([]*store.Claim{planClaim(2, 1, 1), memberClaim(3)})
	var delays []int64
	for _, rank := range []int{0, 1, 2, 3, 4, 199} {
		delays = append(delays, s.Patience(rank).Milliseconds())
	}
	if want := []int64{0, 200, 400, 400, 600, 1600}; !slices.Equal(delays, want) {
		t.Errorf("got %v ms, want %v", delays, want)
	}
}
