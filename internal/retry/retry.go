// Package retry has the one loop with which the SDK, the stores and cocotop try something again.
package retry

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"
)

// Backoff is a duration that doubles with each failure in a row, from First up to Longest.
type Backoff struct{ First, Longest time.Duration }

// After returns the duration after this many failures in a row.
func (b Backoff) After(failures int) time.Duration {
	d := b.First
	for ; failures > 0 && d < b.Longest; failures-- {
		d *= 2
	}
	return min(d, b.Longest)
}

// Policy says how attempts are spaced.
type Policy struct {
	// Pause is the longest pause between two attempts. Each is shortened at random by up to half,
	// so that clients which failed together do not come back together.
	Pause Backoff
	// Exact leaves the pauses as they are.
	Exact bool
	// HealthyAfter is for attempts that last as long as all is well, such as watches. One that has
	// lasted longer than this starts the count of failures afresh. With zero, none does.
	HealthyAfter time.Duration
}

// Attempts runs the body of a range loop once for each attempt, with the number of attempts that have
// failed in a row before it. The body leaves the loop when it needs no further attempt. The first
// attempt is always made, and the loop ends by itself if ctx ends before the next.
func (p Policy) Attempts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for failures := 0; ; failures++ {
			began := time.Now()
			if !yield(failures) {
				return
			}
			if p.HealthyAfter > 0 && time.Since(began) > p.HealthyAfter {
				failures = 0
			}
			pause := p.Pause.After(failures)
			if !p.Exact {
				pause -= rand.N(pause/2 + 1)
			}
			if !Sleep(ctx, pause) {
				return
			}
		}
	}
}

// Sleep waits for d, and reports false if ctx has ended by then.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
