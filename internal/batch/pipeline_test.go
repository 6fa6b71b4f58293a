package batch_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/internal/batch"
	_ "github.com/coco/coco/internal/testenv/onethread"
)

const (
	room = 100
	pace = time.Millisecond
)

type request struct {
	urgent bool
	done   chan struct{}
}

// server works on one batch at a time, at the far end of a link. The tests' clock is a fake one.
type server struct {
	*batch.Pipeline[request]

	mu        sync.Mutex
	roundTrip time.Duration
	// work is the time that a full batch takes.
	work      time.Duration
	busyUntil time.Time
	// longestQueue is the most that a batch has waited in the server.
	longestQueue time.Duration
	silent       bool
	batches      [][]request
}

func onServer(t *testing.T, roundTrip time.Duration, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{roundTrip: roundTrip, work: pace}
		s.Pipeline = batch.New(batch.Config[request]{
			Room: func() int { return room }, Cost: func(request) int { return 1 }, Urgent: func(r request) bool { return r.urgent },
			Pace: pace, Send: s.serve, Resident: true,
		})
		defer s.Close()
		s.Expect(roundTrip)
		test(t, s)
	})
}

func (s *server) serve(ctx context.Context, requests []request) bool {
	s.mu.Lock()
	queued := max(time.Until(s.busyUntil), 0)
	s.longestQueue, s.batches = max(s.longestQueue, queued), append(s.batches, requests)
	s.busyUntil = time.Now().Add(queued + s.work*time.Duration(len(requests))/room)
	took, silent := time.Until(s.busyUntil)+s.roundTrip, s.silent
	s.mu.Unlock()
	if silent {
		<-ctx.Done()
	} else {
		time.Sleep(took)
	}
	for _, r := range requests {
		close(r.done)
	}
	return !silent
}

func (s *server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *server) submit(urgent bool) request {
	r := request{urgent, make(chan struct{})}
	s.Submit(r)
	return r
}

// burst returns how long it took to have n requests answered.
func (s *server) burst(n int) time.Duration {
	began, requests := time.Now(), make([]request, n)
	for i := range requests {
		requests[i] = s.submit(false)
	}
	for _, r := range requests {
		<-r.done
	}
	return time.Since(began)
}

func TestARequestOnASlowLinkNeverWaitsForAnothersReply(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	onServer(t, roundTrip, func(t *testing.T, s *server) {
		var callers sync.WaitGroup
		for range 1000 {
			time.Sleep(130 * time.Microsecond)
			callers.Go(func() {
				if took := s.burst(1); took > roundTrip+5*pace {
					t.Errorf("a request took %v", took)
				}
			})
		}
		callers.Wait()
	})
}

func TestABurstKeepsTheServerBusyAndItsQueueShort(t *testing.T) {
	for _, roundTrip := range []time.Duration{pace / 4, 5 * pace, 100 * pace} {
		onServer(t, roundTrip, func(t *testing.T, s *server) {
			const batches = 1000
			if took := s.burst(batches * room); took > batches*pace*11/10+roundTrip {
				t.Errorf("at %v, the burst took %v", roundTrip, took)
			}
			if s.longestQueue > roundTrip+3*pace {
				t.Errorf("at %v, a batch queued in the server for %v", roundTrip, s.longestQueue)
			}
		})
	}
}

func TestTheWindowFollowsALinkThatSlowsDownUnderLoad(t *testing.T) {
	onServer(t, pace/4, func(t *testing.T, s *server) {
		time.AfterFunc(10*pace, func() { s.change(func() { s.roundTrip = 100 * pace }) })
		// Two batches at a time would take 50 s.
		if took := s.burst(1000 * room); took > 4*time.Second {
			t.Errorf("the burst took %v", took)
		}
	})
}

func TestUrgentRequestsOvertakeABacklog(t *testing.T) {
	onServer(t, pace/4, func(t *testing.T, s *server) {
		for range 50 * room {
			s.submit(false)
		}
		synctest.Wait()
		urgent := s.submit(true)
		s.burst(1)
		if at := slices.IndexFunc(s.batches, func(b []request) bool { return b[0] == urgent }); at != 2 {
			t.Errorf("the urgent request went with batch %d, want the one after the two in flight", at)
		}
	})
}

func TestSilentBatchesHoldUpLaterOnesOnlyBriefly(t *testing.T) {
	onServer(t, pace/4, func(t *testing.T, s *server) {
		s.silent = true
		for range 2 {
			s.submit(false)
			synctest.Wait()
		}
		s.change(func() { s.silent = false })
		if took := s.burst(1); took > time.Second {
			t.Errorf("the request took %v", took)
		}
	})
}

func TestRequestsAreStillSentAfterClose(t *testing.T) {
	onServer(t, pace, func(t *testing.T, s *server) {
		s.burst(1)
		s.Close()
		s.burst(3 * room)
		if sent := len(slices.Concat(s.batches...)); sent != 3*room+1 {
			t.Errorf("%d requests were sent", sent)
		}
	})
}

// A burst that keeps the process busy makes a near server seem far away. Were the window filled on that
// measure, hundreds of batches would queue in the server, in front of its other clients.
func TestARoundTripThatWasMeasuredTooLongDoesNotFloodTheServer(t *testing.T) {
	onServer(t, pace/4, func(t *testing.T, s *server) {
		s.Expect(400 * pace)
		s.burst(1000 * room)
		if s.longestQueue > 20*pace {
			t.Errorf("a batch queued in the server for %v", s.longestQueue)
		}
	})
}

func TestOneSlowReplyDoesNotOpenTheWindow(t *testing.T) {
	onServer(t, 400*pace, func(t *testing.T, s *server) {
		s.Expect(pace / 4)
		s.burst(1)
		s.change(func() { s.roundTrip, s.work = pace/4, 2*pace })
		s.burst(1000 * room)
		if s.longestQueue > 20*pace {
			t.Errorf("a batch queued in the server for %v", s.longestQueue)
		}
	})
}

// The first batches go out before any reply can show how slow the server is. The later ones must heed that.
func TestAServerThatIsSlowerThanThePaceKeepsAShortQueue(t *testing.T) {
	onServer(t, pace/4, func(t *testing.T, s *server) {
		s.change(func() { s.work = 10 * pace })
		time.AfterFunc(500*pace, func() { s.change(func() { s.longestQueue = 0 }) })
		s.burst(300 * room)
		if s.longestQueue > 7*s.work {
			t.Errorf("a batch queued in the server for %v", s.longestQueue)
		}
	})
}
