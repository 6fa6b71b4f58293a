package etcdstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coco/coco/internal/retry"
)

const (
	// shortestRound is how long keep-alives may go unanswered before they are all given up. After that, none is
	// sent for roundGap.
	shortestRound = 2 * time.Second
	roundGap      = 100 * time.Millisecond
)

var errRoundOver = errors.New("the round of keep-alives is over")

// rounds makes a lease's overlapping keep-alives give up together, and leaves a gap before the next.
//
// While etcd's gRPC proxy has any keep-alive open for a lease, it passes one on only every third of
// the ttl. A keep-alive that arrives just after one was answered has to wait that long, and so would
// every retry that overlaps it. A gap makes the proxy start afresh.
type rounds struct {
	mu sync.Mutex
	// end is zero if no round is under way.
	start, end time.Time
	// length doubles with each round that goes unanswered, so that a slow server is still heard.
	length time.Duration
}

// join waits for the round to start, and returns a context that ends with it.
func (r *rounds) join(ctx context.Context) (context.Context, context.CancelFunc) {
	r.mu.Lock()
	if now := time.Now(); now.After(r.end) {
		if r.start = now; !r.end.IsZero() {
			r.start, r.length = now.Add(roundGap), min(2*r.length, time.Hour)
		}
		r.length = max(r.length, shortestRound)
		r.end = r.start.Add(r.length)
	}
	gap, end := time.Until(r.start), r.end
	r.mu.Unlock()
	retry.Sleep(ctx, gap)
	// This is a timer and not a deadline. gRPC passes a deadline on, and the server could then end the request
	// just before the context ended, so that the cause would not be errRoundOver.
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(time.Until(end), func() { cancel(errRoundOver) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// answered ends the round. The next one allows for a server that is as slow as this.
func (r *rounds) answered(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end, r.length = time.Time{}, 3*took
}
