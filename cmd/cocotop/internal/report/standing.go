package report

import (
	"slices"
	"time"

	"github.com/coco/coco/cmd/cocotop/internal/view"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

// These records are part of ls --json, so fields may only be added.

type partitionSet struct {
	Count      int      `json:"count"`
	LeastShare int      `json:"least_share"`
	MostShare  int      `json:"most_share"`
	Members    []member `json:"members"`
	Unowned    []int    `json:"unowned"`
	Moving     []move   `json:"moving"`
	Stuck      []move   `json:"stuck"`
}

type member struct {
	owner
	Token      int64 `json:"token"`
	Count      int   `json:"count"`
	Partitions []int `json:"partitions"`
}

// move names the owner that is to give the partition up.
type move struct {
	Partition int `json:"partition"`
	owner
	Token int64     `json:"token"`
	Since time.Time `json:"since"`
}

type schedule struct {
	Next           time.Time `json:"next,omitzero"`
	Running        bool      `json:"running"`
	Current        *tick     `json:"current,omitempty"`
	LastSuccess    *tick     `json:"last_success,omitempty"`
	Runs           []*tick   `json:"runs"`
	FailedAttempts int       `json:"failed_attempts"`
	FailedTicks    int       `json:"failed_ticks"`
}

type tick struct {
	Due      time.Time        `json:"due"`
	Outcome  store.RunOutcome `json:"outcome"`
	Attempts int              `json:"attempts"`
	Owner    string           `json:"owner,omitempty"`
	Token    int64            `json:"token,omitempty"`
	Started  time.Time        `json:"started,omitzero"`
	Took     float64          `json:"took_seconds,omitempty"`
	Error    string           `json:"error,omitempty"`
}

func newPartitionSet(s *view.Scene, set *watch.PartitionSet) *partitionSet {
	shares := set.Shares()
	newMember := func(m watch.Member) member {
		return member{newOwner(s.Owner(m.Lease), m.Lease), m.Token, m.Count, append([]int{}, shares[m.Claim]...)}
	}
	newMove := func(m watch.Move) move {
		c := m.Owner()
		return move{m.Number, newOwner(s.Owner(c.Lease), c.Lease), c.Token, m.Since}
	}
	stuck, moving := s.Moves(set)
	return &partitionSet{
		Count: set.Count, LeastShare: set.LeastShare, MostShare: set.MostShare, Members: convert(set.Members, newMember),
		Unowned: slices.AppendSeq([]int{}, set.UnownedNumbers()), Moving: convert(moving, newMove), Stuck: convert(stuck, newMove),
	}
}

func newSchedule(r *watch.Resource) *schedule {
	record := r.Schedule
	attempts, ticks := r.Failures()
	return &schedule{
		Next: printable(record.Next), Running: r.Running(), Current: newTick(record.Current), LastSuccess: newTick(record.LastSuccess),
		Runs: convert(record.Runs, newTick), FailedAttempts: attempts, FailedTicks: ticks,
	}
}

func newTick(run store.ScheduleRun) *tick {
	if run.IsZero() {
		return nil
	}
	return &tick{printable(run.Due), run.Outcome, run.Attempts, run.Owner, run.Token, printable(run.Started), run.Took.Seconds(), run.Error}
}
