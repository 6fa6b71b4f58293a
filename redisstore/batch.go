package redisstore

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/coco/coco/internal/batch"
)

// request is a caller's share of a batch. A type becomes one by embedding [ticket].
type request interface{ stub() *ticket }

type ticket struct {
	// done is closed once the request has its result, or err.
	done chan struct{}
	err  error

	// Guarded by batcher.mu.
	abandoned bool
	flight    *flight
}

func (t *ticket) stub() *ticket { return t }

// flight is one batch on its way. The number and the list of awaited batches let the server keep a
// late or repeated batch of writes from enqueueing anything; see batch.lua.
type flight struct {
	number int64
	// awaited has the numbers of the earlier batches that were still awaited when this one was made up.
	awaited []int64
	// callers counts those who still wait. When the last has left, cancel stops the Redis client's retries.
	callers int
	cancel  context.CancelFunc
}

// batcher lets callers share scripts, and lets each of them leave when its context ends.
type batcher[R request] struct {
	pipeline *batch.Pipeline[R]
	// run gives each request its result, or returns why it could not.
	run func(context.Context, *flight, []R) error

	mu     sync.Mutex
	latest int64
	// awaited has the numbers of the batches that are in flight, and that no caller has left.
	awaited []int64
}

func newBatcher[R request](config batch.Config[R], run func(context.Context, *flight, []R) error) *batcher[R] {
	b := &batcher[R]{run: run}
	config.Send = b.send
	b.pipeline = batch.New(config)
	return b
}

// do returns nil once r has its result. After an error the result must not be read.
func (b *batcher[R]) do(ctx context.Context, r R) error {
	if err := ctx.Err(); err != nil {
		return wrapError(err)
	}
	t := r.stub()
	t.done = make(chan struct{})
	b.pipeline.Submit(r)
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		b.abandon(t)
		return wrapError(ctx.Err())
	}
}

// abandon sees to it that the request is either never sent, or cannot land after a later batch.
func (b *batcher[R]) abandon(t *ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.abandoned = true; t.flight == nil {
		return
	}
	b.stopAwaitingLocked(t.flight)
	if t.flight.callers--; t.flight.callers == 0 {
		t.flight.cancel()
	}
}

func (b *batcher[R]) stopAwaitingLocked(f *flight) {
	b.awaited = slices.DeleteFunc(b.awaited, func(number int64) bool { return number == f.number })
}

func (b *batcher[R]) send(ctx context.Context, requests []R) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &flight{cancel: cancel}
	if requests = b.board(f, requests); len(requests) == 0 {
		return false
	}
	err := b.run(ctx, f, requests)
	b.mu.Lock()
	b.stopAwaitingLocked(f)
	b.mu.Unlock()
	for _, r := range requests {
		t := r.stub()
		if err != nil {
			t.err = err
		}
		close(t.done)
	}
	if len(requests) > 1 {
		// Callers often ask again at once. If they run before this batch's place is given to the next,
		// they share one script, where the first few would otherwise go out on their own.
		runtime.Gosched()
	}
	return err == nil
}

// board numbers the flight, and returns the requests whose callers still wait.
func (b *batcher[R]) board(f *flight, requests []R) []R {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests = slices.DeleteFunc(requests, func(r R) bool { return r.stub().abandoned })
	for _, r := range requests {
		r.stub().flight = f
	}
	if f.callers = len(requests); f.callers > 0 {
		b.latest++
		f.number, f.awaited, b.awaited = b.latest, slices.Clone(b.awaited), append(b.awaited, b.latest)
	}
	return requests
}

// close does not wait for the batches in flight, because the Redis client cannot be called out of a
// read on a silent connection. Later requests are still sent.
func (b *batcher[R]) close() { go b.pipeline.Close() }
