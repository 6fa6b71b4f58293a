package sdk

import (
	"fmt"
	"math/bits"
	"time"
)

// Timetable says when a [Schedule]'s ticks are due. The Schedule of github.com/robfig/cron is one.
type Timetable interface {
	// Next returns the first tick that is later than after, or the zero time if there is none. It is
	// given the previous tick, in local time, so it may count from there.
	Next(after time.Time) time.Time
}

// Every ticks at each multiple of d since the Unix epoch, so all processes agree on its ticks. It knows
// no time zone: Every(24*time.Hour) is midnight in UTC. d is at least a millisecond.
func Every(d time.Duration) Timetable { return every(d) }

type every time.Duration

func (e every) Next(after time.Time) time.Time {
	if e <= 0 {
		return time.Time{}
	}
	// The nanoseconds since the epoch may not fit 64 bits, so only their remainder is worked out.
	d := int64(e)
	seconds := (after.Unix()%d + d) % d
	high, low := bits.Mul64(uint64(seconds), uint64(time.Second))
	past := (bits.Rem64(high, low, uint64(d)) + uint64(after.Nanosecond())) % uint64(d)
	return after.Round(0).Add(time.Duration(d - int64(past)))
}

func checkTimetable(when Timetable) error {
	if e, is := when.(every); is {
		if err := checkDuration(time.Duration(e), time.Millisecond); err != nil {
			return fmt.Errorf("the interval of Every: %w", err)
		}
	}
	return checkPresent(when)
}
