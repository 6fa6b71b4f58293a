package watch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/internal/watch"
	wt "github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func eventsAfter(s *watch.Snapshot, skip int) string {
	var lines []string
	for _, e := range s.Events[skip:] {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Type, " ", e.Resource.Name, " ", e.Owner.Name, " ", e.Detail)), " "))
	}
	return strings.Join(lines, "; ")
}

func TestEventsTellReleasesLossesAndEvictionsApart(t *testing.T) {
	s := wt.New()
	var claims []store.Claim
	for _, owner := range []string{"a", "b", "c", "d", "e"} {
		claims = append(claims, s.Ask(owner, wt.Lock("x")))
	}
	skip := len(s.Take().Events)
	s.Release(claims[4])
	s.Release(claims[0])
	s.Lose("b", claims[1])
	s.Evict(claims[2], "hung", false)
	s.Release(claims[2])
	s.Send(store.Update{Leases: store.Delta[store.LeaseID, store.LeaseInfo]{Gone: []store.LeaseID{claims[0].Lease}}})

	got := s.Take()
	equal(t, "events", eventsAfter(got, skip), "left x e; released x a; granted x b; "+
		"lease-lost b; claim-lost x b; granted x c; eviction-asked x c hung; evicted x c; granted x d; client-closed a")
	equal(t, "losses", len(got.Losses), 1)
	equal(t, "lost hold", got.Losses[0].Held[0].Token, claims[1].Token)
	equal(t, "grants", got.GrantsSeen, 4)
}

func TestClaimsThatGoAfterTheirLeaseArePartOfItsLoss(t *testing.T) {
	s := wt.New()
	first, behindItself, late := s.Ask("a", wt.Lock("x")), s.Ask("a", wt.Lock("x")), s.Ask("a", wt.Lock("y"))
	s.Ask("b", wt.Lock("y"))
	skip := len(s.Take().Events)
	s.Lose("a", first)
	during := s.Take()
	equal(t, "owner of a claim that is left", during.Owner(late.Lease).Name, "a")
	s.Release(late)
	s.Release(behindItself)

	after := s.Take()
	equal(t, "events", eventsAfter(after, skip), "lease-lost a; claim-lost x a; claim-lost y a; granted y b; claim-lost x a")
	for _, got := range []*watch.Snapshot{during, after} {
		equal(t, "losses", len(got.Losses), 1)
		equal(t, "held", fmt.Sprint(got.Losses[0].Held), fmt.Sprint([]store.Claim{first, late}))
		equal(t, "awaited", fmt.Sprint(got.Losses[0].Awaited), fmt.Sprint([]store.Claim{behindItself}))
	}
}

func TestLatchEvents(t *testing.T) {
	s := wt.New()
	for _, l := range []store.Latch{
		{ID: 1, Count: 2, Remaining: 2}, {ID: 1, Count: 2, Remaining: 1}, {ID: 1, Count: 2},
		{ID: 2, Count: 2, Remaining: 2}, {ID: 2, Count: 2, Remaining: 2, Failed: true, Cause: "disk"},
	} {
		l.Name = "l"
		s.Send(store.Update{Latches: wt.Put[string](l)})
	}
	s.Send(store.Update{Latches: store.Delta[string, store.Latch]{Gone: []string{"l"}}})
	equal(t, "events", eventsAfter(s.Take(), 1),
		"latch-created l 0 of 2; latch-counted l 1 of 2; latch-opened l 2 of 2; latch-created l 0 of 2; latch-failed l disk; latch-gone l")
	equal(t, "resources", len(s.Take().Resources), 0)
}

func TestAHoldsAgeIsNotItsTimeInTheQueue(t *testing.T) {
	s := wt.New()
	first := s.Ask("a", wt.Lock("x"))
	s.Ask("b", wt.Lock("x"))
	s.Pass(time.Hour)
	s.Release(first)
	s.Pass(time.Minute)

	got := s.Take()
	holder := got.Resources[0].Holders[0]
	equal(t, "most held", got.Age(holder.Granted.NotBefore), time.Minute)
	equal(t, "since it asked", got.Age(holder.Queued), time.Hour+time.Minute)
}

func TestAGrantThatWasNotSeenIsASpanUntilTheStoreDatesIt(t *testing.T) {
	s := wt.New()
	c := s.Claim("a", wt.Lock("x"))
	p, now := watch.NewPicture(), s.Now.Add(time.Hour)
	p.Apply(&store.Update{Reset: true, AsOf: now, Claims: wt.Put[store.Slot](c)}, now)
	equal(t, "granted", p.Snapshot(now).Resources[0].Granted, watch.Span{NotBefore: c.Since, NotAfter: now})

	p.Apply(&store.Update{Granted: []store.Granted{{Resource: c.Resource, Token: c.Token, At: c.Since}}}, now)
	equal(t, "dated", p.Snapshot(now).Resources[0].Granted, watch.Span{NotBefore: c.Since, NotAfter: c.Since})
}

func TestOtherClocksNeverPutThingsInTheFuture(t *testing.T) {
	s := wt.New()
	now, future := s.Now, s.Now.Add(time.Hour)
	c := s.Claim("a", wt.Lock("x"), func(c *store.Claim) { c.Since = future })
	p := watch.NewPicture()
	p.Apply(&store.Update{
		Reset: true, AsOf: now, Claims: wt.Put[store.Slot](c),
		Losses:    wt.Put[store.LeaseID](store.Loss{NotBefore: future, NotAfter: future, ClaimsKnown: true, Held: []store.Claim{c}}),
		Evictions: wt.Put[store.ClaimRef](store.EvictionInfo{At: future}),
		Granted:   []store.Granted{{Resource: c.Resource, Token: c.Token, At: future}},
	}, now)

	got := p.Snapshot(now)
	holder := got.Resources[0].Holders[0]
	for i, at := range []time.Time{
		holder.Queued, holder.Granted.NotBefore, holder.Granted.NotAfter, got.Losses[0].NotBefore, got.Losses[0].NotAfter, got.Evictions[0].At,
	} {
		equal(t, fmt.Sprint("time ", i), at, now)
	}
	equal(t, "age", got.Age(future), 0)
}

func TestAResetKeepsWhatWasWitnessedAndReportsWhatWasMissed(t *testing.T) {
	s := wt.New()
	began := s.Now
	kept := s.Ask("a", wt.Lock("x"))
	s.Lose("b", s.Ask("b", wt.Lock("y")))
	s.Ask("c", wt.Lock("z"))
	s.Pass(time.Minute)
	cutOff, skip := s.Now, len(s.Take().Events)

	s.Now = s.Now.Add(time.Hour)
	s.Send(store.Update{
		Reset: true, Claims: wt.Put[store.Slot](kept), Leases: wt.Put[store.LeaseID](s.Lease("a")),
		Losses: wt.Put[store.LeaseID](store.Loss{LeaseInfo: s.Lease("b"), NotAfter: s.Now}, store.Loss{LeaseInfo: s.Lease("c"), NotAfter: s.Now}),
	})

	got := s.Take()
	equal(t, "events", eventsAfter(got, skip), "synced; lease-lost c")
	equal(t, "losses seen", got.LossesSeen, 2)
	equal(t, "grant", got.Resources[0].Granted, watch.Span{NotBefore: began, NotAfter: began})
	missed, seen := got.Losses[0], got.Losses[1]
	equal(t, "missed loss is known", missed.ClaimsKnown, false)
	equal(t, "missed loss not before", missed.NotBefore, cutOff)
	equal(t, "seen loss", fmt.Sprint(seen.ClaimsKnown, seen.Held[0].Resource.Name, seen.NotAfter), fmt.Sprint(true, "y", began))
}

func TestSuccessors(t *testing.T) {
	s := wt.New()
	for i, weight := range []int{2, 1, 1, 1, 1} {
		s.Ask(fmt.Sprint("pod-", i), wt.Semaphore("s"), wt.Permits(weight, 3))
	}
	r := s.Take().Resources[0]
	for evicted, want := range map[*watch.Claim][]*watch.Claim{r.Holders[0]: r.Waiters[:2], r.Holders[1]: r.Waiters[:1], r.Waiters[0]: nil} {
		if got := r.Successors(evicted); !slices.Equal(got, want) {
			t.Errorf("token %d has %d successors, want %d", evicted.Token, len(got), len(want))
		}
	}
}

func TestHistoryHasASampleForEachSecondAndIsBounded(t *testing.T) {
	s := wt.New()
	s.Ask("a", wt.Lock("x"))
	s.Ask("b", wt.Lock("x"))
	s.Pass(2 * time.Second)
	equal(t, "history", fmt.Sprint(s.Take().History), "[{1 1} {0 1}]")

	for range 3000 {
		s.Release(s.Ask("a", wt.Lock("y")))
		s.Pass(time.Second)
	}
	got := s.Take()
	equal(t, "samples", len(got.History), 120)
	equal(t, "events", len(got.Events), 2000)
	equal(t, "last event", got.Events[1999].Type, watch.Released)
}
