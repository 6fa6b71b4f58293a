package sdk

import "time"

// WithClock makes the schedule read another wall clock, which a test can skew or step.
func WithClock(s *Schedule, now func() time.Time) *Schedule {
	s.now = now
	return s
}
