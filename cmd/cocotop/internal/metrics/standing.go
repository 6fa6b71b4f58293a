package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

var (
	standbys = describe("standbys", "Claims that stand by to take over an election or a schedule.", "kind", "group")
	members  = describe("members", "Members of groups and of partition sets.", "kind", "group")

	partitions = describe("partitions", "Partitions that the sets' members declare.", "group")
	unowned    = describe("unowned_partitions", "Partitions that have no owner.", "group")
	moving     = describe("moving_partitions", "Partitions that are changing hands, and are not stuck.", "group")
	stuck      = describe("stuck_partitions", "Partitions whose owner should have let go 30 seconds ago or more.", "group")

	running        = describe("running_schedules", "Schedules whose job is running.", "group")
	unattended     = describe("unattended_schedules", "Schedules that have ticks to come and no live process.", "group")
	failedAttempts = describe("schedule_failed_attempts", "Attempts that failed since their schedule's last success.", "group")
	failedTicks    = describe("schedule_failed_ticks", "Ticks that were given up or missed since their schedule's last success.", "group")
	lastSuccess    = describe("schedule_last_success_timestamp_seconds", "The earliest of the schedules' last successes.", "group")
	nextDue        = describe("schedule_next_due_timestamp_seconds", "When the earliest tick that has not started is due.", "group")
)

// standingTotals sum up elections, groups, partition sets and schedules.
type standingTotals struct {
	standbys, members                                int
	partitions, unowned, moving, stuck               int
	running, unattended, failedAttempts, failedTicks int
	// The earliest time in a group is the one that an alert must see. Each is zero if there is none.
	lastSuccess, nextDue time.Time
}

func (t *standingTotals) add(s *watch.Snapshot, r *watch.Resource) {
	switch {
	case r.Set != nil:
		stuck, moving := s.Moves(r.Set)
		t.members += len(r.Set.Members)
		t.partitions += r.Set.Count
		t.unowned += r.Set.Unowned
		t.moving += len(moving)
		t.stuck += len(stuck)
	case r.Kind == store.KindGroup:
		t.members += len(r.Holders)
	default:
		t.standbys += len(r.Waiters)
	}
	if r.Schedule == nil {
		return
	}
	if r.Running() {
		t.running++
	}
	if r.Unattended() {
		t.unattended++
	}
	attempts, ticks := r.Failures()
	t.failedAttempts += attempts
	t.failedTicks += ticks
	t.nextDue = earliest(t.nextDue, r.Schedule.Next)
	if last := r.Schedule.LastSuccess; !last.IsZero() {
		t.lastSuccess = earliest(t.lastSuccess, last.Started.Add(last.Took))
	}
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (t *standingTotals) report(key series, gauge func(*prometheus.Desc, float64, ...string)) {
	if watch.HasStandbys(key.kind) {
		gauge(standbys, float64(t.standbys), string(key.kind), key.group)
	}
	if watch.HasMembers(key.kind) {
		gauge(members, float64(t.members), string(key.kind), key.group)
	}
	if key.kind == store.KindPartitionSet {
		gauge(partitions, float64(t.partitions), key.group)
		gauge(unowned, float64(t.unowned), key.group)
		gauge(moving, float64(t.moving), key.group)
		gauge(stuck, float64(t.stuck), key.group)
	}
	if key.kind == store.KindSchedule {
		gauge(running, float64(t.running), key.group)
		gauge(unattended, float64(t.unattended), key.group)
		gauge(failedAttempts, float64(t.failedAttempts), key.group)
		gauge(failedTicks, float64(t.failedTicks), key.group)
		for desc, at := range map[*prometheus.Desc]time.Time{lastSuccess: t.lastSuccess, nextDue: t.nextDue} {
			if !at.IsZero() {
				gauge(desc, float64(at.UnixMilli())/1000, key.group)
			}
		}
	}
}
