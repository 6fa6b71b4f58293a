// Package history records what the processes of a fault run did, and checks it against Coco's
// guarantees.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Time is a reading of the machine's monotonic clock, which all its processes share.
type Time time.Duration

// Now reads that clock.
func Now() Time {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(err)
	}
	return Time(now.Nano())
}

func (t Time) String() string { return fmt.Sprintf("%.4f", time.Duration(t).Seconds()) }

// Kind says what an event is, and so which of its fields are set.
type Kind string

// What pods report.
const (
	// Hold is work under a claim with Token, Weight and Limit, which the pod Asked for. Hold.Err
	// was nil from Start to Believed, and the work stopped at End. Loss is why it was lost.
	Hold Kind = "hold"
	// Swap read Seen from a register and then made a fenced write of Value, under one hold.
	Swap Kind = "swap"
	// CountDown is a call on a latch that began at LatchCount.
	CountDown Kind = "count-down"
	// Count saw Seen events still to come. An Await that succeeds is a Count of 0.
	Count Kind = "count"
	// OnceCall is a call of Once, and OnceRun a run of its function.
	OnceCall Kind = "once-call"
	OnceRun  Kind = "once-run"
	// Shortcut is a pod's first use of the store's optional call with this Name.
	Shortcut Kind = "shortcut"
	// Pause is a time in which the pod did not run.
	Pause Kind = "pause"
	// Overdue is a call that took longer than it may.
	Overdue Kind = "overdue"
	// Surprise is an error that no fault explains.
	Surprise Kind = "surprise"
	// Stats has the pod's goroutines in Seen and its live heap in Value.
	Stats Kind = "stats"
	// Drained says that the pod has no call or hold left.
	Drained Kind = "drained"
)

// What pods report of the group, the partition set and the schedule. A membership is a Hold with no Limit, and the
// work on a partition is one with a Limit of 1. Ticks are numbered, and Value is the one that an event is about.
const (
	// Sighting is the Members that an observer of the group was given.
	Sighting Kind = "sighting"
	// Serving says that the pod joins the partition set with the count in Limit.
	Serving Kind = "serving"
	// Tick is a run of the schedule's job, with the fields of a Hold. It is Done if the job returned nil.
	Tick Kind = "tick"
	// Attempt is the write that comes before a run, by the holder of Token, whose clock had reached the tick in Seen.
	Attempt Kind = "attempt"
	// Recorded is a write of a tick's success that the store confirmed.
	Recorded Kind = "recorded"
	// Overrun is an attempt that took longer than TickInterval.
	Overrun Kind = "overrun"
	// Newcomer is a write by a pod that has seen no sign of another since it called Run, at the tick in Seen.
	Newcomer Kind = "newcomer"
)

// What the harness reports.
const (
	Fault Kind = "fault"
	// Revoke ended a lease of Pod from outside, and Delete removed the claim with Name and Token.
	Revoke Kind = "revoke"
	Delete Kind = "delete"
	// Amnesia is a time in which the store may have forgotten what it had.
	Amnesia Kind = "amnesia"
)

// Lease is that of every pod.
const Lease = 3 * time.Second

// OnceKeep is how long a run is remembered.
const OnceKeep = time.Minute

// LatchCount is what every latch starts at.
const LatchCount = 40

// The names of Shortcut events.
const (
	SeveralNames = "several names"
	FinishedRun  = "finished run"
)

// The places of the pods that share the shards: locks that the keeper holds, but for a moment now and
// then, and that the standby waits on.
const (
	ShardStandby = 0
	ShardKeeper  = 1
)

// ShardName is the name of a shard's lock.
func ShardName(i int) string { return fmt.Sprint("shard-", i) }

// Outcome is how a call ended. The zero value is unknown: it may have taken effect, or may yet.
type Outcome string

// The known outcomes.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused"
)

// Event is something that took from Start to End. End is zero while it lasts.
type Event struct {
	Kind Kind
	Pod  string `json:",omitzero"`
	// ID, unless it is zero, makes this event replace the pod's earlier one with the same ID.
	ID                          int64   `json:",omitzero"`
	Name                        string  `json:",omitzero"`
	Asked, Start, Believed, End Time    `json:",omitzero"`
	Token, Seen, Value          int64   `json:",omitzero"`
	Weight, Limit               int     `json:",omitzero"`
	Outcome                     Outcome `json:",omitzero"`
	Loss                        string  `json:",omitzero"`
	// Members has each member's value by its token.
	Members map[int64]string `json:",omitzero"`
}

func (e Event) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%v to %v %s %s %s", e.Start, e.End, e.Pod, e.Kind, e.Name)
	switch e.Kind {
	case Hold:
		fmt.Fprintf(&text, " token=%d weight=%d/%d asked=%v believed=%v %s", e.Token, e.Weight, e.Limit, e.Asked, e.Believed, e.Loss)
	case Tick:
		fmt.Fprintf(&text, " tick=%d token=%d believed=%v %s", e.Value, e.Token, e.Believed, e.Loss)
	case Attempt, Recorded, Overrun, Newcomer:
		fmt.Fprintf(&text, " tick=%d token=%d seen=%d", e.Value, e.Token, e.Seen)
	case Sighting:
		fmt.Fprintf(&text, " %v", e.Members)
	case Serving:
		fmt.Fprintf(&text, " count=%d", e.Limit)
	case Swap, Count, Stats:
		fmt.Fprintf(&text, " seen=%d value=%d", e.Seen, e.Value)
	case Delete:
		fmt.Fprintf(&text, " token=%d", e.Token)
	}
	return strings.TrimSpace(text.String() + " " + string(e.Outcome))
}

// during reports whether e overlaps the time from start to end.
func (e Event) during(start, end Time) bool { return e.Start <= end && (e.End == 0 || e.End >= start) }

// History is events in the order of their starts.
type History []Event

// Of returns the events of these kinds.
func (h History) Of(kinds ...Kind) History {
	return h.where(func(e Event) bool { return slices.Contains(kinds, e.Kind) })
}

func (h History) where(keep func(Event) bool) (kept History) {
	for _, e := range h {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (h History) byName() map[string]History {
	return groupBy(h, func(e Event) string { return e.Name })
}

func groupBy[K comparable](h History, key func(Event) K) map[K]History {
	groups := map[K]History{}
	for _, e := range h {
		groups[key(e)] = append(groups[key(e)], e)
	}
	return groups
}

func (h History) String() string {
	var text strings.Builder
	for _, e := range h {
		fmt.Fprintln(&text, e)
	}
	return text.String()
}

// Recorder gathers events. It is safe for concurrent use.
type Recorder struct {
	mu     sync.Mutex
	events History
	open   map[eventKey]int
}

type eventKey struct {
	pod string
	id  int64
}

// Add records e.
func (r *Recorder) Add(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := eventKey{e.Pod, e.ID}
	if i, begun := r.open[key]; begun {
		r.events[i] = e
		delete(r.open, key)
		return
	}
	if e.ID != 0 && e.End == 0 {
		if r.open == nil {
			r.open = map[eventKey]int{}
		}
		r.open[key] = len(r.events)
	}
	r.events = append(r.events, e)
}

// Since returns the events so far that started at t or later.
func (r *Recorder) Since(t Time) History {
	return r.where(func(e Event) bool { return e.Start >= t })
}

// Fleet returns the few events so far that [History.Unsettled], [History.Unbalanced] and [History.Stalled] look at.
func (r *Recorder) Fleet() History {
	return r.where(func(e Event) bool {
		return e.Kind == Serving || e.Kind == Sighting || e.Kind == Tick || e.Kind == Hold && e.End == 0
	})
}

func (r *Recorder) where(keep func(Event) bool) History {
	r.mu.Lock()
	h := r.events.where(keep)
	r.mu.Unlock()
	slices.SortStableFunc(h, func(a, b Event) int { return cmp.Compare(a.Start, b.Start) })
	return h
}
