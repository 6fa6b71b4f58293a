package batch

import (
	"testing"
	"time"
)

func TestScarceLanesAreRationed(t *testing.T) {
	const roundTrip, lanes = 100 * time.Millisecond, 10
	start := time.Now()
	w := window{pace: time.Millisecond, lanes: lanes, roundTrip: roundTrip, measuredAt: start}
	if delay := w.delay(start, false); delay > 0 {
		t.Errorf("a lone request waits %v", delay)
	}
	// Requests never stop coming, and each batch goes out as soon as it may.
	var longest time.Duration
	now := start
	for range lanes {
		delay := max(w.delay(now, false), 0)
		now, longest = now.Add(delay), max(longest, delay)
		w.begin(now)
	}
	if longest = max(longest, start.Add(roundTrip).Sub(now)); longest > roundTrip/5 {
		t.Errorf("a request waits %v for a lane", longest)
	}
	if w.delay(now, true) <= 0 {
		t.Error("a batch goes out with no lane free")
	}
}
