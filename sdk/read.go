package sdk

import (
	"context"
	"sync"
	"time"

	"github.com/coco/coco/sdk/internal/core"
)

// sharedReads lets one read of a queue serve every caller that asked before it was sent, so a herd of
// callers costs two reads.
type sharedReads struct {
	mu sync.Mutex
	// serving says that a goroutine is at work, which takes next as its next read.
	serving bool
	next    *sharedRead
}

type sharedRead struct {
	done    chan struct{}
	reading *core.Reading
	err     error
}

// readQueue is read, with the call's retries.
func (k *call) readQueue(q *queue) (r *core.Reading, err error) {
	err = k.try("read", k.client.callThrottle, func(ctx context.Context) (err error) {
		r, err = q.read(ctx)
		return err
	})
	return r, err
}

// read returns the queue as it was at some moment since the call.
func (q *queue) read(ctx context.Context) (*core.Reading, error) {
	s := &q.reads
	s.mu.Lock()
	if s.next == nil {
		s.next = &sharedRead{done: make(chan struct{})}
	}
	next := s.next
	if !s.serving {
		s.serving = true
		q.client.tasks.spawn(q.serveReads)
	}
	s.mu.Unlock()
	if !awaitClosed(ctx, next.done, time.Time{}) {
		return nil, ctx.Err()
	}
	return next.reading, next.err
}

func (q *queue) serveReads() {
	c, s := q.client, &q.reads
	for failures := 0; ; failures++ {
		s.mu.Lock()
		r := s.next
		s.next, s.serving = nil, r != nil
		s.mu.Unlock()
		if r == nil {
			return
		}
		r.err = within(c.life, attemptTimeout.After(failures), func(ctx context.Context) error {
			read, err := c.store.Queue(ctx, q.resource)
			r.reading = core.NewReading(read)
			return err
		})
		if close(r.done); r.err == nil {
			failures = -1
		}
	}
}
