package watch_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/internal/watch"
	wt "github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

func describeSet(s *watch.Snapshot) string {
	set := s.Resources[0].Set
	stuck, moving := s.Moves(set)
	return fmt.Sprintf("%d members with %d to %d, %d unowned, %d moving, %d stuck",
		len(set.Members), set.LeastShare, set.MostShare, set.Unowned, len(moving), len(stuck))
}

func TestAPartitionSetIsOneResourceThroughARebalanceAndALoss(t *testing.T) {
	s := wt.New()
	set := s.Set("a/b", 1024, "a", "b", "c")
	s.Pass(time.Hour)
	settled := s.Take()
	equal(t, "resources, holds, waits and grants", fmt.Sprint(len(settled.Resources), settled.Holders, settled.Waiters, settled.GrantsSeen), "1 1 0 0")
	equal(t, "the set's holders", len(settled.Resources[0].Holders), 3)
	equal(t, "a partition's holder", settled.Resource(partition.Resource("a/b", 700)).Holders[0].Token, set.Holders[700].Token)

	set.Join("d")
	set.Replan()
	equal(t, "with a new plan", describeSet(s.Take()), "4 members with 0 to 342, 0 unowned, 256 moving, 0 stuck")
	set.Settle()
	s.Pass(time.Second)
	set.Kill("b")
	equal(t, "after the loss", describeSet(s.Take()), "3 members with 256 to 256, 256 unowned, 0 moving, 0 stuck")
	set.Replan()
	set.Settle()
	s.Pass(time.Second)

	got := s.Take()
	equal(t, "at the end", describeSet(got), "3 members with 341 to 342, 0 unowned, 0 moving, 0 stuck")
	equal(t, "the earlier snapshot", describeSet(settled), "3 members with 341 to 342, 0 unowned, 0 moving, 0 stuck")
	equal(t, "events", eventsAfter(got, len(settled.Events)), "client-joined d; member-joined a/b d; rebalanced a/b 256 partitions taken, 256 given up; "+
		"lease-lost b; claim-lost a/b b; claim-lost a/b b 256 partitions of set a/b; rebalanced a/b 256 partitions taken, 0 given up")
	lost := watch.Fold(got.Losses[0].Held)
	equal(t, "what was lost", fmt.Sprint(len(lost), len(lost[0].Partitions)), "1 256")
}

func TestAPartitionThatIsNotGivenUpBecomesStuck(t *testing.T) {
	s := wt.New()
	set := s.Set("x", 2, "a", "b")
	s.Pass(time.Hour)
	set.Leave("b")
	set.Replan()
	set.Settle(1)
	s.Pass(watch.StuckAfter - time.Second)
	equal(t, "at first", describeSet(s.Take()), "1 members with 1 to 1, 0 unowned, 1 moving, 0 stuck")
	s.Pass(time.Second)
	got := s.Take()
	stuck, _ := got.Moves(got.Resources[0].Set)
	equal(t, "the culprit", got.Owner(stuck[0].Owner().Lease).Name, "b")
	equal(t, "waiters", got.Waiters+got.History[len(got.History)-1].Waiters, 0)
}

func TestALongRebalanceIsLoggedAsItGoes(t *testing.T) {
	s := wt.New()
	s.Lease("a")
	skip := len(s.Take().Events)
	for number := range 21 {
		s.Ask("a", partition.Resource("x", number))
		s.Pass(time.Second / 2)
	}
	equal(t, "events", eventsAfter(s.Take(), skip), "rebalanced x 10 partitions taken, 0 given up; rebalanced x 10 partitions taken, 0 given up")
}

func TestALockTakenUnderAPartitionNamesIt(t *testing.T) {
	s := wt.New()
	set := s.Set("x", 2, "a")
	s.Ask("b", wt.Lock("y"))
	s.Ask("a", wt.Lock("y"), wt.Under(set.Holders[1]))
	got := s.Take()
	equal(t, "the outer hold", got.Under(got.Resource(wt.Lock("y")).Waiters[0]).Resource.Name, "x/1")
	equal(t, "deadlocks", len(got.Deadlocks), 0)
}

// The claims are arbitrary, as a store may hold anything.
func TestASetAlwaysEqualsAFreshRead(t *testing.T) {
	t.Parallel()
	sets := func(s *watch.Snapshot) (text string) {
		for _, r := range s.Resources {
			if r.Set != nil {
				stuck, moving := s.Moves(r.Set)
				text += fmt.Sprintln(r.Set.Count, r.Set.Unowned, slices.Collect(r.Set.UnownedNumbers()), len(stuck)+len(moving), r.Set.MostShare)
			}
		}
		return text + outline(s)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := wt.New()
		lease := wt.Put[store.LeaseID](s.Lease("a"))
		var claims []store.Claim
		for range 30 {
			var u store.Update
			claims = slices.DeleteFunc(claims, func(c store.Claim) bool {
				gone := rapid.IntRange(0, 3).Draw(t, "fate") == 0
				if gone {
					u.Claims.Gone = append(u.Claims.Gone, c.Slot())
				}
				return gone
			})
			for range rapid.IntRange(0, 2).Draw(t, "arrivals") {
				name, n := rapid.SampledFrom([]string{"x", "x/1"}).Draw(t, "set"), rapid.IntRange(0, 3).Draw(t, "number")
				c := s.Claim("a", partition.Resource(name, n), wt.Permits(1+n/3, 1))
				if rapid.Bool().Draw(t, "member") {
					c = s.Claim("a", store.Resource{Kind: store.KindPartitionSet, Name: name}, wt.Shared(partition.MemberValue(n)))
				} else if len(claims) > 0 {
					c.Under = claims[0].Ref()
				}
				claims, u.Claims.Put = append(claims, c), append(u.Claims.Put, c)
			}
			if s.Send(u); rapid.Bool().Draw(t, "look") {
				fresh := wt.New()
				fresh.Send(store.Update{Reset: true, Leases: lease, Claims: wt.Put[store.Slot](claims...)})
				if got, want := sets(s.Take()), sets(fresh.Take()); got != want {
					t.Fatalf("picture:\n%s\nfresh read:\n%s", got, want)
				}
			}
		}
	})
}

func TestAScheduleIsFollowedThroughItsRecord(t *testing.T) {
	s := wt.New()
	first, second := s.Ask("a", wt.Schedule("x")), s.Ask("b", wt.Schedule("x"))
	skip := len(s.Take().Events)
	expect := func(want string) {
		t.Helper()
		r := s.Take().Resource(wt.Schedule("x"))
		attempts, ticks := r.Failures()
		equal(t, "running, unattended, failed attempts and ticks", fmt.Sprint(r.Running(), r.Unattended(), attempts, ticks), want)
	}
	record := store.Schedule{Name: "x", Next: s.Now.Add(time.Hour), Current: s.Tick(first, 0, store.RunRunning, 1, "")}
	s.Record(record)
	expect("true false 0 0")
	s.Lose("a", first)
	expect("false false 1 0")
	s.Pass(time.Second)
	record.Current = s.Tick(second, 0, store.RunRunning, 2, "")
	s.Record(record)
	expect("true false 1 0")
	record.Current, record.Runs = store.ScheduleRun{}, []store.ScheduleRun{s.Tick(second, 0, store.RunFailed, 2, "disk full")}
	s.Record(record)
	expect("false false 2 1")
	s.Pass(time.Second)
	record.Runs = append([]store.ScheduleRun{s.Tick(second, 0, store.RunSucceeded, 1, "")}, record.Runs...)
	s.Record(record)
	s.Release(second)
	expect("false true 0 0")
	s.Send(store.Update{Schedules: store.Delta[string, store.Schedule]{Gone: []string{"x"}}})

	got := s.Take()
	equal(t, "resources", len(got.Resources), 0)
	equal(t, "events", eventsAfter(got, skip), "run-started x a; lease-lost a; claim-lost x a; granted x b; run-started x b; "+
		"run-failed x b disk full; run-succeeded x b; released x b; schedule-gone x")
}
