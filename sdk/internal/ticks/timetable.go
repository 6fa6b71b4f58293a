package ticks

import (
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/store"
)

// ErrTimetable marks a timetable that cannot be followed.
var ErrTimetable = errors.New("the timetable is unusable")

const (
	// lastYear is the last that a record can hold.
	lastYear = 9999
	// maxChain is how many missed ticks are followed one by one.
	maxChain = 1000
)

// Timetable gives the first tick after a time, or zero if there is none.
type Timetable func(after time.Time) time.Time

// Next returns the first tick after a time, in UTC, or zero if there is none.
//
// The timetable is asked in local time, as it would be with time.Now. A cron expression without a zone
// is read in the zone of its argument, which would otherwise be the UTC of the record.
func (t Timetable) Next(after time.Time) (time.Time, error) {
	switch next := t(after.Local()).UTC(); { //nolint:gosmopolitan // See above.
	case next.IsZero() || next.Year() > lastYear:
		return time.Time{}, nil
	case !next.After(after):
		return time.Time{}, fmt.Errorf("%w: asked for the tick after %s, it gave %s",
			ErrTimetable, after.UTC().Format(time.RFC3339Nano), next.Format(time.RFC3339Nano))
	default:
		return next, nil
	}
}

// skipToLatest passes over ticks until s.Next, which must not be after limit, is the last such.
func (t Timetable) skipToLatest(s store.Schedule, limit time.Time) (store.Schedule, error) {
	// Going from tick to tick keeps the rhythm of a timetable that counts from the time that it is given.
	for range maxChain {
		next, err := t.Next(s.Next)
		if err != nil || next.IsZero() || next.After(limit) {
			return s, err
		}
		s.After, s.Next = s.Next, next
	}
	// There are too many for that. Search for the last moment that still has a tick before the limit.
	for low, high := s.Next, limit; high.Sub(low) > time.Nanosecond; {
		middle := low.Add(high.Sub(low) / 2)
		next, err := t.Next(middle)
		switch {
		case err != nil:
			return s, err
		case next.IsZero() || next.After(limit):
			high = middle
		default:
			low, s.After, s.Next = middle, middle, next
		}
	}
	return s, nil
}
