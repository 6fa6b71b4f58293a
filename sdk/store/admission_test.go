package store_test

import (
	"flag"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/coco/coco/sdk/store"
)

// check runs a property from a fixed seed, unless -rapid.seed gives another.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

var anyClaim = rapid.Custom(func(t *rapid.T) store.Claim {
	limit := rapid.SampledFrom([]int{store.NoLimit, store.NoLimit, 1, 2, 3, 5, 8, 20, math.MaxInt32}).Draw(t, "limit")
	weight := 1
	if limit != store.NoLimit {
		weight = rapid.SampledFrom([]int{1, 1, min(2, limit), limit}).Draw(t, "weight")
	}
	return store.Claim{Weight: weight, Limit: limit, Unreadable: rapid.IntRange(0, 19).Draw(t, "unreadable") == 19}
})

// fits is the rule word for word: the weights of these claims fit the smallest limit among them.
func fits(claims []store.Claim) bool {
	var weight, smallest int64 = 0, math.MaxInt64
	for _, c := range claims {
		if c.Unreadable {
			c.Weight, c.Limit = 1, 1
		}
		weight += int64(c.Weight)
		if c.Limit != store.NoLimit {
			smallest = min(smallest, int64(c.Limit))
		}
	}
	return weight <= smallest
}

func TestAdmittedFollowsTheRuleForEachClaim(t *testing.T) {
	check(t, func(t *rapid.T) {
		queue := rapid.SliceOfN(anyClaim, 0, 12).Draw(t, "queue")
		holders := store.Admitted(queue)
		for i := range queue {
			if want := fits(queue[:i+1]); want != (i < holders) {
				t.Fatalf("%d claims are admitted, but the rule says %t of claim %d", holders, want, i)
			}
		}
	})
}

func TestAnAdmittedClaimStaysAdmitted(t *testing.T) {
	check(t, func(t *rapid.T) {
		queue := rapid.SliceOfN(anyClaim, 1, 12).Draw(t, "queue")
		stay, leaver := store.Admitted(queue), rapid.IntRange(0, len(queue)-1).Draw(t, "leaver")
		if leaver < stay {
			stay--
		}
		queue = append(slices.Delete(queue, leaver, leaver+1), anyClaim.Draw(t, "newcomer"))
		if got := store.Admitted(queue); got < max(stay, 1) {
			t.Fatalf("%d claims are admitted, want at least %d", got, max(stay, 1))
		}
	})
}

func TestLoadFollowsTheRuleThroughAnyChanges(t *testing.T) {
	check(t, func(t *rapid.T) {
		var load store.Load
		var model []store.Claim
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				c := anyClaim.Draw(t, "added")
				load.Add(&c)
				model = append(model, c)
			},
			"remove": func(t *rapid.T) {
				for n := rapid.IntRange(0, len(model)).Draw(t, "how many"); n > 0; n-- {
					i := rapid.IntRange(0, len(model)-1).Draw(t, "removed")
					load.Remove(&model[i])
					model = slices.Delete(model, i, i+1)
				}
			},
			"": func(t *rapid.T) {
				c := anyClaim.Draw(t, "candidate")
				if got, want := load.Admits(&c), fits(append(slices.Clone(model), c)); got != want {
					t.Fatalf("Admits = %t, want %t", got, want)
				}
			},
		})
	})
}

func TestExclusiveMeansThatEvenAReaderAheadKeepsItOut(t *testing.T) {
	check(t, func(t *rapid.T) {
		c := anyClaim.Draw(t, "claim")
		if want := !fits([]store.Claim{{Weight: 1, Limit: store.NoLimit}, c}); c.Exclusive() != want {
			t.Fatalf("Exclusive = %t, want %t", c.Exclusive(), want)
		}
	})
}

func TestAdmitted(t *testing.T) {
	reader, writer, unreadable := store.Claim{Weight: 1}, store.Claim{Weight: 1, Limit: 1}, store.Claim{Unreadable: true}
	permits := func(weight, limit int) store.Claim { return store.Claim{Weight: weight, Limit: limit} }
	for name, c := range map[string]struct {
		queue []store.Claim
		want  int
	}{
		"nobody":                          {nil, 0},
		"a lock":                          {[]store.Claim{writer, writer}, 1},
		"readers do not pass a writer":    {[]store.Claim{reader, reader, writer, reader}, 2},
		"small does not pass large":       {[]store.Claim{permits(1, 3), permits(3, 3), permits(1, 3)}, 1},
		"a smaller limit ahead applies":   {[]store.Claim{permits(1, 2), permits(1, 9), permits(1, 9)}, 2},
		"a smaller limit behind does not": {[]store.Claim{permits(1, 9), permits(1, 9), permits(1, 1)}, 2},
		"an unreadable claim blocks":      {[]store.Claim{unreadable, reader}, 1},
	} {
		if got := store.Admitted(c.queue); got != c.want {
			t.Errorf("%s: Admitted = %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyTheClaimsOfALatchNeverHold(t *testing.T) {
	for _, kind := range store.Kinds() {
		want := kind != store.KindLatch
		for _, c := range []store.Claim{{Weight: 1}, {Weight: 1, Limit: 1}, {Unreadable: true}} {
			c.Resource.Kind = kind
			if holds := store.Admitted([]store.Claim{c}) == 1; holds != want || kind.CanHold() != want {
				t.Errorf("%+v: admitted alone is %t and CanHold is %t, want %t", c, holds, kind.CanHold(), want)
			}
		}
	}
}
