package batch

import (
	"slices"
	"time"
)

const (
	// minWindow lets a second batch be prepared while the server works on the first.
	minWindow = 2
	maxWindow = 512
	// stall is how long past its round trip a batch counts against the window, so that one silent
	// server does not hold up everything.
	stall = 500 * time.Millisecond
	// A round trip is measured anew when it is older than remeasureAfter, and than remeasureTrips
	// times itself. Each measurement costs a busy pipeline about one round trip.
	remeasureAfter = 2 * time.Second
	remeasureTrips = 50
)

// window decides when the next batch may go out. It has no clock of its own.
//
// Its size is the number of batches that the server gets through in one round trip. More would
// only queue in the server, in front of other clients and of this one's renewals.
type window struct {
	pace time.Duration
	// roundTrip is the time of the last batch that had the link to itself, or of any faster one
	// since. The time of a batch that queued behind others would make the window grow for ever.
	roundTrip  time.Duration
	measuredAt time.Time
	// draining holds batches back until one can have the link to itself.
	draining bool
	// inFlight has the times at which the unanswered batches were sent, oldest first.
	inFlight []time.Time
	lastSent time.Time
}

// flight is one batch on its way.
type flight struct {
	sentAt time.Time
	alone  bool
}

// delay says how long the next batch must wait, unless one in flight is answered sooner.
func (w *window) delay(now time.Time, full bool) time.Duration {
	patience := stall + 2*w.roundTrip
	for len(w.inFlight) > 0 && now.Sub(w.inFlight[0]) >= patience {
		w.inFlight = slices.Delete(w.inFlight, 0, 1)
	}
	size, used := min(minWindow+int(w.roundTrip/w.pace), maxWindow), len(w.inFlight)
	if used >= size && now.Sub(w.measuredAt) > max(remeasureAfter, remeasureTrips*w.roundTrip) {
		w.draining = true
	}
	switch {
	case used >= size || used > 0 && w.draining:
		return w.inFlight[0].Add(patience).Sub(now)
	case full || used < max(minWindow, size/4):
		return 0
	}
	// The rest of the window is spread over the round trip. Otherwise a few small batches could
	// use it up, and the next request would wait for their replies.
	return w.lastSent.Add(w.pace * 3 / 2).Sub(now)
}

func (w *window) begin(now time.Time) flight {
	f := flight{sentAt: now, alone: len(w.inFlight) == 0}
	if f.alone {
		w.draining, w.measuredAt = false, now
	}
	w.inFlight, w.lastSent = append(w.inFlight, now), now
	return f
}

func (w *window) end(f flight, now time.Time, answered bool) {
	if i := slices.IndexFunc(w.inFlight, f.sentAt.Equal); i >= 0 {
		w.inFlight = slices.Delete(w.inFlight, i, i+1)
	}
	if took := now.Sub(f.sentAt); answered && (f.alone || took < w.roundTrip) {
		w.roundTrip = took
	}
}
