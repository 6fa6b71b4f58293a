package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	maxBatch = 128
	// stall is when a batch that is still unanswered stops holding up the next.
	stall = 500 * time.Millisecond
)

// The actions, as batch.lua spells them.
const (
	enqueue        = 'e'
	enqueueIfEmpty = 'i'
	remove         = 'r'
)

// The answers to a removal that are not "no". The Redis client sends a script again after a time-out.
const (
	removed       = 1
	removedBefore = 2
)

// write is one claim on its way into its queue, or out.
type write struct {
	ctx      context.Context
	action   byte
	id       store.ClaimID
	resource store.Resource
	text     string
	peek     bool

	// done carries the error, and makes the other results readable.
	done   chan error
	answer int64
	peeked *store.Queue
}

// batcher sends whatever is pending in one script, a batch at a time. Nothing waits on a timer: a
// lone write goes out at once. The server turns away a batch that a later one has overtaken, so a
// removal never lands before its claim does.
type batcher struct {
	mu      sync.Mutex
	pending []*write
	// sent is the number of the latest batch. sentAt is zero once that has been answered.
	sent   int64
	sentAt time.Time
	// wake reaches the goroutine that sends, and is nil if there is none. That goroutine stays until
	// the lease is closed: growing a new one's stack would cost a lone caller a tenth of its time.
	wake   chan struct{}
	closed bool
}

func (l *lease) submit(w *write) error {
	w.done = make(chan error, 1)
	l.mu.Lock()
	l.pending = append(l.pending, w)
	if l.wake == nil || !l.sentAt.IsZero() && time.Since(l.sentAt) > stall {
		l.wake, l.sentAt = make(chan struct{}, 1), time.Time{}
		go l.drive(l.wake)
	} else if l.sentAt.IsZero() {
		signal(l.wake)
	}
	l.mu.Unlock()
	select {
	case err := <-w.done:
		return err
	case <-w.ctx.Done():
		return explain(w.ctx.Err())
	}
}

// drive stops when another goroutine has taken its place, or the lease is closed and nothing is pending.
func (l *lease) drive(wake chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.wake == wake {
		l.sentAt = time.Time{}
		switch batch := l.nextBatch(); {
		case len(batch) > 0:
			l.sent++
			l.sentAt = time.Now()
			number := l.sent
			l.mu.Unlock()
			l.send(number, batch)
			l.mu.Lock()
		case l.closed:
			l.wake = nil
		default:
			l.mu.Unlock()
			<-wake
			l.mu.Lock()
		}
	}
}

func (b *batcher) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	signal(b.wake)
}

// nextBatch has one write for a claim at most, as the script reads the claims only once. It needs mu.
func (b *batcher) nextBatch() []*write {
	batch := make([]*write, 0, min(len(b.pending), maxBatch))
	for len(b.pending) > 0 && len(batch) < maxBatch {
		w := b.pending[0]
		if slices.ContainsFunc(batch, func(earlier *write) bool { return earlier.id == w.id }) {
			break
		}
		if b.pending[0], b.pending = nil, b.pending[1:]; w.ctx.Err() == nil {
			batch = append(batch, w)
		}
	}
	return batch
}

func (l *lease) send(number int64, batch []*write) {
	n := len(batch)
	args, actions := make([]string, 3+3*n), make([]byte, n)
	var peeks []store.Resource
	for i, w := range batch {
		actions[i], args[3+i], args[3+n+i], args[3+2*n+i] = w.action, decimal(w.id), resourceText(w.resource), w.text
		if w.peek && !slices.Contains(peeks, w.resource) {
			peeks, args = append(peeks, w.resource), append(args, args[3+n+i])
		}
	}
	args[0], args[1], args[2] = l.name, decimal(number), string(actions)
	// A write whose caller has left still runs to its end, so that its removal follows it.
	answers, err := l.store.call(context.Background(), batchScript, metaKey, args)

	peeked := make([]*store.Queue, len(peeks))
	for i, r := range peeks {
		if records := answers.at(n + 1 + i).texts(); records != nil {
			peeked[i] = new(decodeQueue(r, records, answers.at(n).number()))
		}
	}
	for i, w := range batch {
		if failure := answers.at(i).text(); failure != "" {
			w.done <- explain(errors.New(failure))
			continue
		}
		if w.answer = answers.at(i).number(); w.peek {
			w.peeked = peeked[slices.Index(peeks, w.resource)]
		}
		w.done <- err
	}
}
