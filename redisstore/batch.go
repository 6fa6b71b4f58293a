package redisstore

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	maxBatch = 128
	// stall is when a batch that is still unanswered stops holding up the next.
	stall = 500 * time.Millisecond
	// quick is the longest round trip beside which a change of goroutine is worth saving.
	quick = 2 * time.Millisecond
	// lone is how many calm batches show that a caller is alone. Among several, the change of
	// goroutine is what lets their writes gather.
	lone = 8
)

// batcher sends whatever is pending in one script, a batch at a time. Nothing waits on a timer: a
// lone write goes out at once. The server turns away a batch that a later one has overtaken, so a
// removal never lands before its claim does.
type batcher struct {
	mu      sync.Mutex
	pending []*write
	// sent is the number of the latest batch. sentAt is zero once that has been answered.
	sent   int64
	sentAt time.Time
	// highest is the greatest id of the claims that have been enqueued.
	highest store.ClaimID
	// calm counts the batches in a row that were one write, came back quickly and kept none waiting.
	calm     int
	shortcut shortcut
	// wake reaches the goroutine that sends, and is nil if there is none. That goroutine stays until
	// the lease is closed: growing a new one's stack would cost a lone caller a tenth of its time.
	wake chan struct{}
	// watching says that a call of checkStall is due.
	watching bool
	closed   bool
}

// submit takes w by value, so that a write which its caller sends stays off the heap.
func (l *lease) submit(w write) outcome {
	if err := w.ctx.Err(); err != nil {
		return outcome{err: explain(err)}
	}
	l.mu.Lock()
	if w.action == enqueue || w.action == enqueueIfEmpty {
		w.novel, l.highest = w.id > l.highest, max(w.id, l.highest)
	}
	var handed *write
	if l.calm >= lone && l.sentAt.IsZero() && len(l.pending) == 0 && !l.closed && l.shortcut.client != nil {
		handed = l.sendDirectly(&w)
	} else {
		handed = w.handOver()
		l.pending = append(l.pending, handed)
		l.dispatch()
	}
	l.mu.Unlock()
	if handed == nil {
		return w.outcome
	}
	select {
	case <-handed.done:
		return handed.outcome
	case <-w.ctx.Done():
		return outcome{err: explain(w.ctx.Err())}
	}
}

// sendDirectly gives up mu while it sends on the caller's goroutine. After a failure it hands w to
// another, which sends it under the same number, so that the script knows it for a copy.
func (l *lease) sendDirectly(w *write) (handed *write) {
	number := l.begin()
	ctx, client := l.shortcut.contextAt(l.sentAt), l.shortcut.client
	l.mu.Unlock()
	err := l.send(ctx, client, number, []*write{w})
	l.mu.Lock()
	if err == nil {
		l.finish(number, 1)
		return nil
	}
	batch := []*write{w.handOver()}
	go func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sendPatiently(number, batch)
	}()
	return batch[0]
}

// sendPatiently gives up mu for as long as the Redis client takes. A write whose caller has left
// still runs to its end, so that its removal follows it.
func (l *lease) sendPatiently(number int64, batch []*write) {
	l.mu.Unlock()
	err := l.send(context.Background(), l.store.client, number, batch)
	for _, w := range batch {
		w.err = cmp.Or(err, w.err)
		close(w.done)
	}
	l.mu.Lock()
	l.finish(number, len(batch))
}

// begin, finish, dispatch and watchForStall need mu.

func (b *batcher) begin() (number int64) {
	b.sent++
	b.sentAt = time.Now()
	return b.sent
}

func (b *batcher) finish(number int64, writes int) {
	if number != b.sent || b.sentAt.IsZero() {
		return // It stalled, and was passed over.
	}
	if b.calm = min(b.calm+1, lone); writes > 1 || len(b.pending) > 0 || time.Since(b.sentAt) > quick {
		b.calm = 0
	}
	b.sentAt = time.Time{}
	if len(b.pending) > 0 || b.closed {
		signal(b.wake)
	}
}

// dispatch sees to it that what is pending goes out.
func (l *lease) dispatch() {
	switch {
	case l.wake == nil || !l.sentAt.IsZero() && time.Since(l.sentAt) >= stall:
		signal(l.wake)
		l.wake, l.sentAt, l.calm = make(chan struct{}, 1), time.Time{}, 0
		go l.drive(l.wake)
	case l.sentAt.IsZero():
		signal(l.wake)
	}
	l.watchForStall()
}

func (l *lease) watchForStall() {
	if !l.watching && !l.sentAt.IsZero() && len(l.pending) > 0 {
		l.watching = true
		time.AfterFunc(stall-time.Since(l.sentAt), l.checkStall)
	}
}

func (l *lease) checkStall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watching = false; len(l.pending) > 0 {
		l.dispatch()
	}
}

// drive stops when another goroutine has taken its place, or the lease is closed and nothing is pending.
func (l *lease) drive(wake chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.wake == wake {
		switch idle := l.sentAt.IsZero(); {
		case idle && len(l.pending) > 0:
			if batch := l.nextBatch(); len(batch) > 0 {
				number := l.begin()
				l.watchForStall()
				if l.calm == lone-1 {
					l.prepareShortcut()
				}
				l.sendPatiently(number, batch)
			}
		case idle && l.closed:
			l.wake = nil
		default:
			l.mu.Unlock()
			<-wake
			l.mu.Lock()
		}
	}
}

// prepareShortcut gives up mu meanwhile. Its copy of the client has the hooks that were added since the last.
func (l *lease) prepareShortcut() {
	l.mu.Unlock()
	client := shortcutClient(l.store.client)
	l.mu.Lock()
	l.shortcut.client = client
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
