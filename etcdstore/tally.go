package etcdstore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/internal/batch"
	"github.com/coco/coco/sdk/store"
)

const (
	// maxTallies bounds what a store remembers of latches. A latch that is forgotten costs a round trip at most.
	maxTallies = 1024
	// partLanes is the most batches of one latch in flight. Each builds on the one before, so fewer is sturdier.
	partLanes = 8
	// headStart is how long a batch waits for the one that it builds on, so that etcd gets the two in order.
	headStart = time.Millisecond
	// singlePartCost is about how long etcd works on a part that goes alone.
	singlePartCost = 80 * time.Microsecond
	// maxLosingStreak is how long a part may go on losing to other clients' batches before it goes alone.
	maxLosingStreak = 200 * time.Millisecond
	// Parts then go alone for retreatFactor times the time that was lost, so that little goes on trying again.
	retreatFactor = 30
	maxRetreat    = 10 * time.Second
	// farFromZero is a count of which half is unlikely to go within a round trip.
	farFromZero = 2000
	// maxOvertaken is how often a batch may be overtaken before later ones stop building on it. It may be stuck on
	// a silent member.
	maxOvertaken = 2
)

// tallies has a store's tally of each latch that it has counted lately.
type tallies struct {
	unbatched bool
	// roundTrip is the time of the last read of a latch, which tells a new pipeline how far away etcd is.
	roundTrip atomic.Int64

	mu      sync.Mutex
	byLatch map[latchKey]*tally
}

type latchKey struct {
	name string
	id   store.LatchID
}

// tally is what a store knows of one latch, and the parts that it has on their way there. All of it is only a
// guess at which guards will hold: a wrong one costs a round trip.
type tally struct {
	// callers counts the calls of CountDown in progress.
	callers atomic.Int64
	parts   func() *batch.Pipeline[*partWrite]

	mu      sync.Mutex
	known   *schema.LatchState
	knownAt time.Time
	// fastest is the shortest time in which a step was answered.
	fastest time.Duration
	// steps are the batches in flight, oldest first.
	steps []*step
	// rivalAt is when another client's batch was last seen, and aloneUntil when batches may be tried again.
	rivalAt, aloneUntil time.Time
}

// step is a transaction of parts, which takes the latch's saved rewrites from one number to another.
type step struct {
	known    *schema.LatchState
	from, to int
	// It is not sent before sendAt, unless the batch that it builds on has ended, which closes earlierEnded.
	sendAt              time.Time
	earlierEnded, ended chan struct{}
	// hasRoom says that the latch was far from zero a moment ago, so a single part can do with cheaper guards.
	hasRoom bool
	// overtaken counts the later steps that have failed because this one had not arrived. It is guarded by tally.mu.
	overtaken int
}

func (s *Store) tallyOf(l store.Latch) *tally {
	all := &s.tallies
	all.mu.Lock()
	defer all.mu.Unlock()
	if t := all.byLatch[latchKey{l.Name, l.ID}]; t != nil {
		return t
	}
	if all.byLatch == nil || len(all.byLatch) >= maxTallies {
		all.byLatch = map[latchKey]*tally{}
	}
	t := &tally{known: &schema.LatchState{Latch: l}}
	t.parts = sync.OnceValue(func() *batch.Pipeline[*partWrite] {
		p := batch.New(batch.Config[*partWrite]{
			Room: s.roomForParts, Cost: (*partWrite).cost, Pace: conn.TxnPace, Lanes: partLanes,
			Send: func(ctx context.Context, writes []*partWrite) bool { return s.sendParts(ctx, t, writes) },
		})
		p.Expect(time.Duration(all.roundTrip.Load()))
		return p
	})
	all.byLatch[latchKey{l.Name, l.ID}] = t
	return t
}

func (t *tally) state() *schema.LatchState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known
}

// begin plans a transaction of n parts, and must be paired with end. It starts where the batches in flight will
// leave off, so that it need not wait for their replies.
func (t *tally) begin(n int) *step {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := &step{known: t.known, from: t.known.Saved, sendAt: time.Now()}
	next.hasRoom = t.known.Saved > 0 && t.known.Remaining > farFromZero && time.Since(t.knownAt) < time.Second
	for _, earlier := range t.steps {
		if earlier.from == next.from && earlier.overtaken < maxOvertaken {
			next.from, next.earlierEnded = earlier.to, earlier.ended
			if at := earlier.sendAt.Add(headStart); at.After(next.sendAt) {
				next.sendAt = at
			}
		}
	}
	if next.to = next.from + n - 1; n > 1 {
		next.ended, t.steps = make(chan struct{}), append(t.steps, next)
	}
	return next
}

func (t *tally) end(s *step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.Index(t.steps, s); i >= 0 {
		t.steps = slices.Delete(t.steps, i, i+1)
		close(s.ended)
	}
}

// awaitTurn returns when the step may be sent.
func (s *step) awaitTurn() {
	if wait := time.Until(s.sendAt); wait > 0 {
		select {
		case <-s.earlierEnded:
		case <-time.After(wait):
		}
	}
}

func (t *tally) noteRoundTrip(took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fastest == 0 || took < t.fastest {
		t.fastest = took
	}
}

// missed ends a step whose guards failed when the latch had saved so many rewrites.
func (t *tally) missed(s *step, saved int) {
	t.end(s)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, earlier := range t.steps {
		if earlier.from == saved && saved < s.from {
			earlier.overtaken++
		}
	}
}

// learn takes in the answer to a request that was sent when the tally knew before, if that is not nil. The answer
// is later than that even if its version is lower, as it is after etcd was restored from a backup.
func (t *tally) learn(before *schema.LatchState, now schema.LatchState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Version < t.known.Version && t.known != before {
		return
	}
	if now.Saved != t.known.Saved && !slices.ContainsFunc(t.steps, func(s *step) bool { return s.to == now.Saved }) {
		t.rivalAt = time.Now()
	}
	t.known, t.knownAt = &now, time.Now()
}

// retreat reports whether parts that have been tried in batches since then should now go alone.
//
// Of all clients' batches only one wins in each round trip, whereas parts that go alone all get through. So among
// rivals, batches pay only if etcd would need longer than a round trip for this client's parts. Even then a
// client that keeps losing gives up, so that nobody is starved.
func (t *tally) retreat(since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	lost := time.Since(since)
	pays := t.fastest < time.Duration(t.callers.Load())*singlePartCost
	if t.rivalAt.Before(since) || pays && lost < maxLosingStreak {
		return false
	}
	t.aloneUntil = time.Now().Add(min(retreatFactor*lost, maxRetreat))
	return true
}

func (t *tally) retreated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.aloneUntil)
}
