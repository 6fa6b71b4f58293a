package watchtest

import (
	"slices"
	"time"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk/store"
)

// Set scripts a partition set.
type Set struct {
	// Members are by owner, and Holders by partition.
	Members map[string]store.Claim
	Holders map[int]store.Claim

	script    *Script
	resource  store.Resource
	count     int
	joined    []string
	plan      partition.Plan
	published store.Claim
}

// Set starts a partition set in which these owners have settled.
func (s *Script) Set(name string, count int, owners ...string) *Set {
	set := &Set{
		Members: map[string]store.Claim{}, Holders: map[int]store.Claim{},
		script: s, resource: store.Resource{Kind: store.KindPartitionSet, Name: name}, count: count,
	}
	for _, owner := range owners {
		set.Join(owner)
	}
	set.Replan()
	set.Settle()
	return set
}

// Join adds a member, and changes no plan.
func (set *Set) Join(owner string) {
	set.Members[owner] = set.script.Ask(owner, set.resource, Shared(partition.MemberValue(set.count)))
	set.joined = append(set.joined, owner)
}

// Leave removes a member, which keeps its partitions.
func (set *Set) Leave(owner string) {
	set.script.Release(set.Members[owner])
	set.drop(owner)
}

// Kill loses a member's lease, and its partitions with it.
func (set *Set) Kill(owner string) {
	claims := []store.Claim{set.Members[owner]}
	for number := range set.count {
		if c := set.Holders[number]; c.Lease == claims[0].Lease {
			claims = append(claims, c)
			delete(set.Holders, number)
		}
	}
	set.script.Lose(owner, claims...)
	set.drop(owner)
}

func (set *Set) drop(owner string) {
	delete(set.Members, owner)
	set.joined = slices.DeleteFunc(set.joined, func(other string) bool { return other == owner })
}

// Replan has the oldest member publish the next plan.
func (set *Set) Replan() {
	var members []partition.Member
	for _, owner := range set.joined {
		members = append(members, partition.Member{Token: set.Members[owner].Token, Count: set.count})
	}
	old := set.published
	set.plan = set.plan.Next(members)
	set.published = set.script.Ask(set.joined[0], set.resource, Shared(set.plan.Value()), Under(set.Members[set.joined[0]]))
	set.script.Release(old)
}

// Settle has each member ask for what the plan gives it. The owners let go, except of the partitions that are kept.
func (set *Set) Settle(kept ...int) {
	owners := map[int64]string{}
	for owner, member := range set.Members {
		owners[member.Token] = owner
	}
	for number, token := range set.plan.Owners() {
		member, old := set.Members[owners[token]], set.Holders[number]
		if old.Under == member.Ref() {
			continue
		}
		next := set.script.Ask(owners[token], partition.Resource(set.resource.Name, number), Under(member))
		if !slices.Contains(kept, number) {
			set.script.Release(old)
			set.Holders[number] = next
		}
	}
}

// Shared makes a claim that is admitted beside any number of others, and has a value.
func Shared(value string) func(*store.Claim) {
	return func(c *store.Claim) { c.Limit, c.Value = store.NoLimit, value }
}

// Group names a group.
func Group(name string) store.Resource { return store.Resource{Kind: store.KindGroup, Name: name} }

// Election names an election.
func Election(name string) store.Resource {
	return store.Resource{Kind: store.KindElection, Name: name}
}

// Schedule names a schedule.
func Schedule(name string) store.Resource {
	return store.Resource{Kind: store.KindSchedule, Name: name}
}

// Tick is an attempt by the owner of c that started when it was due, so long ago.
func (s *Script) Tick(c store.Claim, ago time.Duration, outcome store.RunOutcome, attempts int, failure string) store.ScheduleRun {
	due := s.Now.Add(-ago)
	run := store.ScheduleRun{
		Due: due, Started: due, Attempts: attempts, Outcome: outcome, Owner: s.Take().Owner(c.Lease).Name, Token: c.Token, Error: failure,
	}
	if outcome != store.RunRunning {
		run.Took = 4 * time.Second
	}
	return run
}

// Record writes a schedule's record.
func (s *Script) Record(schedule store.Schedule) {
	s.Send(store.Update{Schedules: Put[string](schedule)})
}

// Fleet has groups, elections, partition sets and schedules, both well and unwell.
func Fleet() *Script {
	s := New()
	s.Set("clicks", 1024, "api-0", "api-1", "api-2")
	orders := s.Set("orders", 16, "api-0", "api-1", "api-2", "api-3")
	var turns []store.Claim
	for _, pod := range []string{"api-0", "api-1", "api-2"} {
		s.Ask(pod, Group("api"), Shared(pod+".svc:80"))
		s.Ask(pod, Election("leader"), func(c *store.Claim) { c.Value = pod })
		turns = append(turns, s.Ask(pod, Schedule("invoices")))
	}
	backup := s.Ask("api-1", Schedule("backup"))
	s.Pass(3 * time.Hour)

	// api-2 is told to stop, and one of its functions does not. Then api-3 dies.
	orders.Leave("api-2")
	orders.Replan()
	orders.Settle(6)
	s.Pass(time.Minute)
	orders.Kill("api-3")
	orders.Replan()

	success := s.Tick(turns[0], time.Hour+12*time.Second, store.RunSucceeded, 1, "")
	s.Record(store.Schedule{
		Name: "invoices", Next: s.Now.Add(time.Hour - 12*time.Second), LastSuccess: success,
		Current: s.Tick(turns[0], 12*time.Second, store.RunRunning, 1, ""),
		Runs:    []store.ScheduleRun{success, s.Tick(turns[1], 2*time.Hour+12*time.Second, store.RunFailed, 3, "smtp: connection refused")},
	})
	s.Record(store.Schedule{
		Name: "backup", Next: s.Now.Add(23 * time.Hour), Runs: []store.ScheduleRun{s.Tick(backup, time.Hour, store.RunFailed, 3, "disk full")},
	})
	retired := s.Tick(backup, 50*time.Hour, store.RunSucceeded, 1, "")
	s.Record(store.Schedule{Name: "cleanup", Next: s.Now.Add(-26 * time.Hour), LastSuccess: retired, Runs: []store.ScheduleRun{retired}})
	s.Ask("api-0", Lock("migrate"))
	s.Ask("api-1", Lock("migrate"))
	s.Pass(2 * time.Second)
	return s
}
