package etcdstore

import (
	"context"
	"sync"
	"time"

	"github.com/coco/coco/etcdstore/internal/conn"
)

// briefTaskTimeout bounds a task that makes only a request or two.
const briefTaskTimeout = 5 * time.Second

// tasks runs a lease's background goroutines, so that closing the lease can end them and wait for them.
type tasks struct {
	ctx     context.Context
	running sync.WaitGroup

	// mu orders start and stop, so that no task starts once stop has begun to wait.
	mu     sync.Mutex
	cancel context.CancelFunc
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

// start runs do in a goroutine. After stop it does nothing, and reports false.
func (t *tasks) start(do func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(func() { do(t.ctx) })
	return true
}

// startBrief is start with a time-out.
func (t *tasks) startBrief(do func(context.Context)) bool {
	return t.start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, briefTaskTimeout)
		defer cancel()
		do(ctx)
	})
}

// stop cancels the tasks and waits for them to return.
func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// outcome is the result of work that one goroutine does and others wait for.
type outcome struct {
	done chan struct{}
	err  error
}

func newOutcome() outcome { return outcome{done: make(chan struct{})} }

func (o *outcome) finish(err error) {
	o.err = err
	close(o.done)
}

func (o *outcome) finished() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// wait returns the work's error. If ctx ends first, the work goes on, and the error says why etcd is not answering.
func (o *outcome) wait(ctx context.Context, etcd *conn.Conn) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return etcd.WrapError(ctx.Err())
	}
}
