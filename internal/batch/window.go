package batch

import (
	"slices"
	"time"
)

const (
	// minWindow lets a second batch be prepared while the server works on the first.
	minWindow = 2
	maxWindow = 512
	// maxAtOnce is how many batches may be in flight before further full ones are paced.
	maxAtOnce = 8
	// maxQueueing is how much longer than two round trips a batch may take before it counts as slow.
	maxQueueing = 15 * time.Millisecond
	// stall is how long past its round trip a batch counts against the window, so that one silent
	// server does not hold up everything.
	stall = 500 * time.Millisecond
	// A round trip is measured anew when it is older than remeasureAfter, and than remeasureTrips
	// times itself. Each measurement costs a busy pipeline about one round trip.
	remeasureAfter = 2 * time.Second
	remeasureTrips = 50
	// A batch that needs a scarce lane waits for company for one gatherShare-th of the round trip.
	gatherShare = 100
	// An idle process keeps a timer only to the millisecond. Below shortestRationedTrip, that costs more than a lane is worth.
	shortestRationedTrip = 10 * time.Millisecond
)

// window decides when the next batch may go out. It has no clock of its own.
//
// Its size is the number of batches that the server gets through in one round trip. More would
// only queue in the server, in front of other clients and of this one's renewals.
type window struct {
	pace  time.Duration
	lanes int
	// roundTrip is the time of the last batch that had the link to itself, or of any faster one
	// since. The time of a batch that queued behind others would make the window grow for ever.
	roundTrip  time.Duration
	measuredAt time.Time
	// unconfirmed is a much longer round trip that has been measured once, or zero.
	unconfirmed time.Duration
	// backlogLimit, unless it is zero, lowers the size for full batches. It is set when a reply shows that
	// the server takes longer over a batch than the pace, as etcd does with a very long queue.
	backlogLimit int
	// draining holds batches back until one can have the link to itself.
	draining bool
	// inFlight has the times at which the unanswered batches were sent, oldest first.
	inFlight []time.Time
	lastSent time.Time
	// lastSize is the number of requests in the batch that was sent last.
	lastSize int
	// gatheringSince is when the next batch began to wait for company, or zero.
	gatheringSince time.Time
}

// flight is one batch on its way.
type flight struct {
	sentAt time.Time
	// company counts the batches that were in flight with it when it was sent, itself too.
	company int
}

// delay says how long the next batch must wait, unless one in flight is answered sooner.
func (w *window) delay(now time.Time, full bool) time.Duration {
	patience := stall + 2*w.roundTrip
	for len(w.inFlight) > 0 && now.Sub(w.inFlight[0]) >= patience {
		w.inFlight = slices.Delete(w.inFlight, 0, 1)
	}
	size, used := min(minWindow+int(w.roundTrip/w.pace), maxWindow), len(w.inFlight)
	scarce := w.lanes > 0 && size > max(w.lanes, minWindow)
	if scarce {
		size = max(w.lanes, minWindow)
	}
	if full && w.backlogLimit > 0 && !scarce {
		size = min(size, w.backlogLimit)
	}
	if used >= size && !scarce && now.Sub(w.measuredAt) > max(remeasureAfter, remeasureTrips*w.roundTrip) {
		w.draining = true
	}
	switch {
	case used >= size || used > 0 && w.draining:
		return w.inFlight[0].Add(patience).Sub(now)
	case scarce && !full:
		return w.rationedDelay(now, size-used)
	case full && used >= maxAtOnce && !scarce:
		// The server would take them no faster. And if a busy process has measured the round trip as
		// too long, the first replies correct that before the window is full.
		return w.lastSent.Add(w.pace * 3 / 4).Sub(now)
	case full || used < max(minWindow, size/4):
		return 0
	}
	// The rest of the window is spread over the round trip. Otherwise a few small batches could
	// use it up, and the next request would wait for their replies.
	return w.lastSent.Add(w.pace * 3 / 2).Sub(now)
}

// rationedDelay is for a link that is so slow that the lanes, and not the server, limit the window. A
// lane that goes to one request is then lost to the others for a whole round trip.
//
// The callers of one batch get their replies together and tend to ask again together, so a batch waits
// a little for the rest of them. And the lanes that are left are spread over the time until one comes back.
func (w *window) rationedDelay(now time.Time, free int) time.Duration {
	if w.roundTrip < shortestRationedTrip || len(w.inFlight) == 0 && w.lastSize <= 1 {
		return 0
	}
	if w.gatheringSince.IsZero() {
		w.gatheringSince = now
	}
	delay := w.gatheringSince.Add(w.roundTrip / gatherShare).Sub(now)
	if len(w.inFlight) > 0 && free <= w.lanes/2 {
		gap := w.inFlight[0].Add(w.roundTrip).Sub(w.lastSent) / time.Duration(free+1)
		delay = max(delay, w.lastSent.Add(gap).Sub(now))
	}
	return delay
}

func (w *window) begin(now time.Time) flight {
	f := flight{sentAt: now, company: len(w.inFlight) + 1}
	if f.company == 1 {
		w.draining, w.measuredAt = false, now
	}
	w.inFlight, w.lastSent = append(w.inFlight, now), now
	w.gatheringSince = time.Time{}
	return f
}

// end takes the time of a batch for the round trip if it was faster, or had the link to itself.
//
// A large rise has to be seen twice. The first batch of a burst has the link to itself, but its reply
// waits for the process to start thousands of goroutines, which can make a server on loopback seem 400 ms
// away. A window of that size would keep the server's other clients waiting for as long.
func (w *window) end(f flight, now time.Time, answered bool) {
	if i := slices.IndexFunc(w.inFlight, f.sentAt.Equal); i >= 0 {
		w.inFlight = slices.Delete(w.inFlight, i, i+1)
	}
	if !answered {
		return
	}
	took, slow := now.Sub(f.sentAt), 2*w.roundTrip+maxQueueing
	switch {
	case f.company == 1 && took > slow && w.lanes == 0 && (took-w.unconfirmed).Abs() > took/10:
		w.unconfirmed, w.draining = took, true
	case f.company == 1, took < w.roundTrip:
		w.roundTrip, w.unconfirmed = took, 0
	}
	if f.company > 1 && took > slow {
		w.backlogLimit = max(minWindow, int(time.Duration(f.company)*slow/took))
	} else if w.backlogLimit > 0 {
		w.backlogLimit = min(w.backlogLimit+1, maxWindow)
	}
}
