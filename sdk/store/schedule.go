package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// ScheduleKeeper is a [Store] that keeps a record for each schedule. It is optional: only the SDK's
// Schedule needs it. The records belong to no lease, and to a store their data is only bytes.
type ScheduleKeeper interface {
	// ReadSchedule returns the record of this name. Its Version is zero if there is none.
	ReadSchedule(ctx context.Context, name string) (ScheduleRecord, error)

	// WriteSchedule replaces the record of c.Resource.Name, and keeps it for at least keep. It writes
	// only while c is queued, atomically, and returns ErrNoClaim or ErrNoLease otherwise.
	//
	// Versions are positive and below 2^53. If the record already has this version or a higher one,
	// WriteSchedule changes nothing and returns nil, so a late or doubled write undoes nothing.
	WriteSchedule(ctx context.Context, c Claim, version int64, data []byte, keep time.Duration) error

	// ForgetSchedule removes the record of this name, for an operator who has retired the schedule.
	// It is no error if there is none.
	ForgetSchedule(ctx context.Context, name string) error
}

// ScheduleRecord is a [Schedule] as a store keeps it.
type ScheduleRecord struct {
	Name string
	// Key is the store's own name for the record, as in a [Stray].
	Key     string
	Version int64
	Data    []byte
}

// Schedule is what the processes that run a schedule remember together. Each time in it is by the
// clock of the process that wrote it.
type Schedule struct {
	// Name and Version are those of the record.
	Name    string `json:"-"`
	Version int64  `json:"-"`

	// After is the time up to which every tick has been begun or passed over.
	After time.Time `json:"after"`
	// Next is the first tick after that, or zero if the timetable has no more.
	Next time.Time `json:"next,omitzero"`
	// Current is the tick that is running or is to be tried again, or zero.
	Current ScheduleRun `json:"current,omitzero"`
	// Runs are the last ticks that are over, newest first.
	Runs []ScheduleRun `json:"runs,omitempty"`
	// LastSuccess is zero if there has been none. It may be older than all of Runs.
	LastSuccess ScheduleRun `json:"last_success,omitzero"`
}

// ScheduleRun is one tick, as of its latest attempt.
type ScheduleRun struct {
	Due time.Time `json:"due"`
	// Attempts counts one that is running, and none that was cancelled.
	Attempts int        `json:"attempts"`
	Outcome  RunOutcome `json:"outcome"`
	// Owner is the name of the client that made the attempt, and Token that of its claim.
	Owner   string    `json:"owner,omitempty"`
	Token   int64     `json:"token,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Took is zero until the attempt has ended, and stays so if its process died.
	Took  time.Duration `json:"took_ns,omitempty"`
	Error string        `json:"error,omitempty"`
}

// IsZero reports whether r stands for no tick.
func (r ScheduleRun) IsZero() bool { return r.Due.IsZero() }

// RunOutcome says how an attempt at a tick went. It is one of a few fixed words, fit for a metric's label.
type RunOutcome string

// The outcomes.
const (
	RunRunning   RunOutcome = "running"   // it has not ended, or nobody has yet noticed that its process died
	RunSucceeded RunOutcome = "succeeded" // the function returned nil
	RunFailed    RunOutcome = "failed"    // the function returned an error
	RunLost      RunOutcome = "lost"      // its process died or lost its hold
	RunCancelled RunOutcome = "cancelled" // its process was told to stop, which costs no attempt
	RunMissed    RunOutcome = "missed"    // it was too late to start
)

const scheduleFormat = 1

// encodedSchedule is the JSON in [ScheduleRecord.Data].
type encodedSchedule struct {
	Format int `json:"v"`
	*Schedule
}

// Encode returns the data of s's record. It fails only for a time beyond the year 9999.
func (s *Schedule) Encode() ([]byte, error) { return json.Marshal(encodedSchedule{scheduleFormat, s}) }

// Decode returns a [*StrayError] if r does not hold a schedule. For an absent record it returns a
// Schedule that has only a name.
func (r ScheduleRecord) Decode() (Schedule, error) {
	s := Schedule{Name: r.Name, Version: r.Version}
	if r.Version == 0 {
		return s, nil
	}
	encoded := encodedSchedule{Schedule: &s}
	var problem string
	switch err := json.Unmarshal(r.Data, &encoded); {
	case err != nil:
		problem = err.Error()
	case encoded.Format != scheduleFormat:
		problem = fmt.Sprintf("it has format version %d, and this release reads %d", encoded.Format, scheduleFormat)
	case s.After.IsZero() || s.Current.Attempts < 0:
		problem = "it is not a schedule"
	default:
		return s, nil
	}
	return Schedule{}, &StrayError{Stray{Key: r.Key, Problem: problem}}
}
