package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk"
)

// worker is a goroutine that repeats one job.
type worker struct {
	*pod
	random *rand.Rand
	// glance is how often the worker checks that it still has a hold which it is using.
	glance time.Duration
}

func (p *pod) startWork() *sync.WaitGroup {
	var workers sync.WaitGroup
	// Jobs that stand twice contend within the client too.
	for i, job := range slices.Concat([]func(worker){
		worker.keepPost, worker.coverPost, worker.relock, worker.swap, worker.lock, worker.lock, worker.lockBoth,
		worker.takePermits, worker.takePermits, worker.readOrWrite, worker.lead, worker.runOnce, worker.countDown, worker.await,
		worker.lockSeveral,
	}, p.fleetJobs(), p.shardJobs()) {
		w := worker{p, rand.New(rand.NewPCG(p.seed, uint64(i+1))), 50 * time.Millisecond}
		workers.Go(func() {
			for p.working.Err() == nil {
				job(w)
				time.Sleep(w.upTo(60 * time.Millisecond))
			}
		})
	}
	return &workers
}

func (w worker) upTo(most time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(most)))
}

// epoch gives all pods the same name for a while.
func epoch(stem string, length time.Duration) string { return pastEpoch(stem, length, 0) }

func pastEpoch(stem string, length, ago time.Duration) string {
	return fmt.Sprint(stem, "-", int64((time.Duration(history.Now())-ago)/length))
}

// keepPost and coverPost see to it that any fault finds each pod holding a lock that another wants.
func (w worker) keepPost() { w.holdPost(w.index, time.Hour) }

func (w worker) coverPost() { w.holdPost((w.index+1)%w.pods, 0) }

func (w worker) holdPost(index int, d time.Duration) { w.holdLock(fmt.Sprint("post-", index), d) }

// relock takes a lock of the pod's own again and again, so that a release which is doubled or late finds
// the same client's next hold in its place. In a queue that others share, it would seldom do so.
func (w worker) relock() { w.holdLock(fmt.Sprint("own-", w.index), 200*time.Millisecond) }

func (w worker) holdLock(name string, d time.Duration) {
	asked := history.Now()
	if hold, err := w.coco.Lock(name).Acquire(w.working); w.succeeded(err) {
		w.use(hold, asked, d, share{name, hold, 1, 1})
	}
}

func (w worker) lock() {
	if hold, asked := w.acquire(w.coco.Lock("a")); hold != nil {
		w.useBriefly(hold, asked, share{"a", hold, 1, 1})
	}
}

func (w worker) lockBoth() {
	names := []string{"a", "b"}
	if w.index%2 == 0 {
		slices.Reverse(names)
	}
	w.lockAll(names)
}

// lockSeveral takes a few of some names that are mostly free. So a store writes many of these multi-locks at once,
// and meets another pod's name partway through others.
func (w worker) lockSeveral() {
	var names []string
	for _, i := range w.random.Perm(10)[:3+w.random.IntN(3)] {
		names = append(names, fmt.Sprint("several-", i))
	}
	w.lockAll(names)
	time.Sleep(200 * time.Millisecond)
}

func (w worker) lockAll(names []string) {
	hold, asked := w.acquire(w.coco.MultiLock(names))
	if hold == nil {
		return
	}
	var shares []share
	for _, name := range names {
		part, held := w.coco.Lock(name).HoldFrom(hold.Context())
		if !held {
			w.succeeded(hold.Release())
			return
		}
		shares = append(shares, share{name, part, 1, 1})
	}
	w.useBriefly(hold, asked, shares...)
}

func (w worker) takePermits() {
	const permits = 3
	weight := 1 + w.random.IntN(2)
	if hold, asked := w.acquire(w.coco.Semaphore("permits", permits, sdk.WithWeight(weight))); hold != nil {
		w.useBriefly(hold, asked, share{"permits", hold, weight, permits})
	}
}

func (w worker) readOrWrite() {
	lock, limit := w.coco.RWLock("rw").Read(), 0
	if w.random.IntN(3) == 0 {
		lock, limit = w.coco.RWLock("rw").Write(), 1
	}
	if hold, asked := w.acquire(lock); hold != nil {
		w.useBriefly(hold, asked, share{"rw", hold, 1, limit})
	}
}

func (w worker) lead() {
	asked := history.Now()
	w.succeeded(w.coco.Election("leader").Lead(w.working, w.name, func(ctx context.Context) error {
		if hold, held := sdk.HoldFrom(ctx); held {
			w.useBriefly(hold, asked, share{"leader", hold, 1, 1})
		}
		return nil
	}))
}

// swap ignores a loss on purpose: only the fence keeps its write out.
func (w worker) swap() {
	name := epoch("register", 20*time.Second)
	hold, _ := w.acquire(w.coco.Lock(name))
	if hold == nil {
		return
	}
	defer w.release(hold)
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	e := history.Event{Kind: history.Swap, Name: name, Start: history.Now(), Value: 1 + w.random.Int64N(1<<50)}
	var write fencedWrite
	var err error
	if e.Seen, write, err = w.backend.open(ctx, name, hold); err != nil {
		return
	}
	e = w.begin(e)
	time.Sleep(w.upTo(10 * time.Millisecond))
	if accepted, err := write(ctx, e.Value); accepted {
		e.Outcome = history.Done
	} else if err == nil {
		e.Outcome = history.Refused
	}
	w.finish(e)
}

// runOnce now and then asks for an earlier run, whose record has had to outlast a fault.
func (w worker) runOnce() {
	var ago time.Duration
	if w.random.IntN(4) == 0 {
		ago = w.upTo(3 * history.Lease)
	}
	run := pastEpoch("run", 300*time.Millisecond, ago)
	call := history.Event{Kind: history.OnceCall, Name: run, Start: history.Now()}
	_, err := w.coco.Once(w.working, "once", run, func(ctx context.Context) error {
		hold, held := sdk.HoldFrom(ctx)
		if started := history.Now(); held && hold.Err() == nil {
			w.finish(history.Event{Kind: history.OnceRun, Name: run, Asked: call.Start, Start: started})
			return nil
		}
		return sdk.ErrLost
	}, sdk.WithKeep(history.OnceKeep))
	if w.succeeded(err) {
		call.Outcome = history.Done
		w.finish(call)
	}
	time.Sleep(100 * time.Millisecond)
}

func (w worker) latch() (*sdk.Latch, string) {
	name := epoch("latch", time.Second)
	latch, err := w.coco.Latch(w.working, name, history.LatchCount, time.Minute)
	w.succeeded(err)
	return latch, name
}

func (w worker) countDown() {
	latch, name := w.latch()
	if latch == nil {
		return
	}
	// Parts that are sent together may share a commit.
	var parts sync.WaitGroup
	for range 1 + w.random.IntN(6) {
		parts.Go(func() {
			e := w.begin(history.Event{Kind: history.CountDown, Name: name, Start: history.Now()})
			if w.succeeded(latch.CountDown(w.working)) {
				e.Outcome = history.Done
			}
			w.finish(e)
		})
	}
	parts.Wait()
	e := history.Event{Kind: history.Count, Name: name, Start: history.Now()}
	if remaining, err := latch.Count(w.working); w.succeeded(err) {
		e.Seen = int64(remaining)
		w.finish(e)
	}
	time.Sleep(100 * time.Millisecond)
}

func (w worker) await() {
	latch, name := w.latch()
	e := history.Event{Kind: history.Count, Name: name, Start: history.Now()}
	if latch != nil && w.succeeded(latch.TryAwait(w.working, time.Second)) {
		w.finish(e)
	}
	time.Sleep(300 * time.Millisecond)
}

// succeeded reports an error that faults cannot explain.
func (w worker) succeeded(err error) bool {
	expected := []error{nil, sdk.ErrTimeout, sdk.ErrUnavailable, sdk.ErrInterrupted, sdk.ErrLost, sdk.ErrLatchExpired}
	if !slices.ContainsFunc(expected, func(target error) bool { return errors.Is(err, target) }) {
		w.finish(history.Event{Kind: history.Surprise, Name: err.Error(), Start: history.Now()})
	}
	return err == nil
}
