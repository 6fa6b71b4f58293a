package watch_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/coco/coco/internal/watch"
	wt "github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

// outline is all of a snapshot that does not depend on what was witnessed.
func outline(s *watch.Snapshot) string {
	var b strings.Builder
	keys := func(claims []*watch.Claim) (all []string) {
		for _, c := range claims {
			all = append(all, fmt.Sprint(c.Key, "@", c.Token, c.Holds(), c.Unreadable))
		}
		return all
	}
	fmt.Fprintln(&b, s.Holders, s.Waiters, s.Unreadable, len(s.Deadlocks), s.Strays)
	for _, r := range s.Resources {
		fmt.Fprintln(&b, r.Resource, keys(r.Holders), keys(r.Waiters), r.InUse, r.MinLimit, r.MaxLimit, r.Latch, s.Jam(r.Resource))
	}
	for _, c := range s.Clients {
		fmt.Fprintln(&b, c.ID, c.Owner, keys(c.Holds()), keys(c.Waits()))
	}
	for _, l := range slices.SortedFunc(slices.Values(s.Losses), func(a, b *store.Loss) int { return cmp.Compare(a.ID, b.ID) }) {
		fmt.Fprintln(&b, "lost", l.ID, l.Owner)
	}
	for _, e := range slices.SortedFunc(slices.Values(s.Evictions), func(a, b *store.EvictionInfo) int { return cmp.Compare(a.Token, b.Token) }) {
		fmt.Fprintln(&b, "evicted", e.Eviction, e.Resource)
	}
	return b.String()
}

// world is a naive store.
type world struct {
	claims map[store.Slot]store.Claim
	token  int64
}

func (w *world) sorted() []store.Claim {
	return slices.SortedFunc(maps.Values(w.claims), func(a, b store.Claim) int {
		return cmp.Or(cmp.Compare(a.Token, b.Token), cmp.Compare(a.Key, b.Key))
	})
}

func (w *world) queues() map[store.Resource][]store.Claim {
	queues := map[store.Resource][]store.Claim{}
	for _, c := range w.sorted() {
		queues[c.Resource] = append(queues[c.Resource], c)
	}
	return queues
}

func holding(queue []store.Claim) []store.Claim {
	if len(queue) > 0 && queue[0].Resource.Kind == store.KindLatch {
		return nil
	}
	return queue[:store.Admitted(queue)]
}

// change removes some claims, adds some, and sometimes spoils one in place.
func (w *world) change(t *rapid.T) (u store.Update) {
	for _, c := range w.sorted() {
		switch rapid.IntRange(0, 24).Draw(t, "fate") {
		case 21, 22, 23:
			delete(w.claims, c.Slot())
			u.Claims.Gone = append(u.Claims.Gone, c.Slot())
		case 24:
			c = store.Claim{Resource: c.Resource, Key: c.Key, Token: c.Token / 4 * 4, Unreadable: true}
			w.claims[c.Slot()], u.Claims.Put = c, append(u.Claims.Put, c)
		}
	}
	resources := []store.Resource{wt.Lock("a"), wt.Lock("b"), wt.Lock("c"), wt.Semaphore("a"), wt.Latch("a")}
	for range rapid.IntRange(0, 3).Draw(t, "arrivals") {
		w.token++
		c := store.Claim{
			Resource: rapid.SampledFrom(resources).Draw(t, "resource"), Key: fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "slot")),
			Lease: 1, ID: store.ClaimID(w.token), Token: w.token, Weight: 1, Limit: rapid.SampledFrom([]int{1, 1, 1, store.NoLimit}).Draw(t, "limit"),
		}
		if c.Resource.Kind == store.KindSemaphore {
			c.Weight, c.Limit = rapid.IntRange(1, 2).Draw(t, "weight"), rapid.IntRange(2, 4).Draw(t, "permits")
		}
		if holds := holding(w.queues()[rapid.SampledFrom(resources).Draw(t, "under")]); len(holds) > 0 {
			c.Under = holds[rapid.IntRange(0, len(holds)-1).Draw(t, "hold")].Ref()
		}
		if _, taken := w.claims[c.Slot()]; !taken {
			w.claims[c.Slot()], u.Claims.Put = c, append(u.Claims.Put, c)
		}
	}
	u.Claims.Put = rapid.Permutation(u.Claims.Put).Draw(t, "order")
	return u
}

// jammed releases whatever can be released until nothing can, and returns who still has waiters.
func (w *world) jammed() map[store.Resource]bool {
	rest := world{claims: maps.Clone(w.claims)}
	for {
		before, jammed := len(rest.claims), map[store.Resource]bool{}
		for r, queue := range rest.queues() {
			if r.Kind != store.KindLatch {
				jammed[r], queue = len(holding(queue)) < len(queue), holding(queue)
			}
			for _, c := range queue {
				if c.Unreadable || !slices.ContainsFunc(rest.sorted(), func(inner store.Claim) bool { return inner.Under == c.Ref() }) {
					delete(rest.claims, c.Slot())
				}
			}
		}
		if len(rest.claims) == before {
			return jammed
		}
	}
}

func TestThePictureAlwaysEqualsAFreshRead(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := world{claims: map[store.Slot]store.Claim{}, token: 4}
		s := wt.New()
		lease := wt.Put[store.LeaseID](store.LeaseInfo{ID: 1})
		s.Send(store.Update{Leases: lease})
		earlier, earlierOutline := s.Take(), outline(s.Take())
		for range 30 {
			u := w.change(t)
			whole := store.Update{Reset: true, Leases: lease, Claims: wt.Put[store.Slot](w.sorted()...)}
			if rapid.IntRange(0, 9).Draw(t, "resync") == 9 {
				u = whole
			}
			s.Send(u)
			s.Pass(time.Second)
			if rapid.Bool().Draw(t, "look away") {
				continue
			}
			fresh := wt.New()
			fresh.Send(whole)
			got := s.Take()
			if got, want := outline(got), outline(fresh.Take()); got != want {
				t.Fatalf("picture:\n%s\nfresh read:\n%s", got, want)
			}
			checkAgainstWorld(t, got, &w)
			if outline(earlier) != earlierOutline {
				t.Fatalf("an earlier snapshot changed")
			}
			earlier, earlierOutline = got, outline(got)
		}
	})
}

func checkAgainstWorld(t *rapid.T, got *watch.Snapshot, w *world) {
	queues, jammed := w.queues(), w.jammed()
	if sampled := got.History[len(got.History)-1].Waiters; len(got.Resources) != len(queues) || sampled != got.Waiters {
		t.Fatalf("%d resources, want %d; %d waiters sampled, want %d", len(got.Resources), len(queues), sampled, got.Waiters)
	}
	anyJam := false
	for r, queue := range queues {
		if holders := len(got.Resource(r).Holders); holders != len(holding(queue)) {
			t.Fatalf("%s has %d holders, want %d", r, holders, len(holding(queue)))
		}
		if (got.Jam(r) != watch.NoJam) != jammed[r] {
			t.Fatalf("%s: jam %d, want jammed = %t", r, got.Jam(r), jammed[r])
		}
		anyJam = anyJam || jammed[r]
	}
	if anyJam != (len(got.Deadlocks) > 0) {
		t.Fatalf("%d cycles, and jammed = %t", len(got.Deadlocks), anyJam)
	}
}
