package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// failureLogInterval keeps an outage from flooding the log with a line for each waiter.
	failureLogInterval = 5 * time.Second
	// maxBacklog bounds the routine reports that pile up behind a stuck observer.
	maxBacklog = 1024
)

// reporter is the only way to the user's logger and observers, which may be slow or panic.
type reporter struct {
	logger    *slog.Logger
	observers []Observer

	mu       sync.Mutex
	backlog  []func()
	drained  chan struct{} // nil while nothing is being delivered
	loggedAt map[string]time.Time
}

// later delivers a routine report off the caller's goroutine, or drops it if too many wait.
func (r *reporter) later(report func()) { r.enqueue(report, false) }

// surely is later for reports that may not be dropped. There is at most one for each hold.
func (r *reporter) surely(report func()) { r.enqueue(report, true) }

func (r *reporter) enqueue(report func(), always bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !always && len(r.backlog) >= maxBacklog {
		return
	}
	r.backlog = append(r.backlog, report)
	if r.drained == nil {
		r.drained = make(chan struct{})
		go r.deliver()
	}
}

func (r *reporter) deliver() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.backlog) > 0 {
		reports := r.backlog
		r.backlog = nil
		r.mu.Unlock()
		for _, report := range reports {
			report()
		}
		r.mu.Lock()
	}
	close(r.drained)
	r.drained = nil
}

func (r *reporter) flush(patience time.Duration) {
	r.mu.Lock()
	drained := r.drained
	r.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(patience):
		}
	}
}

func (r *reporter) warn(message string, attrs ...slog.Attr) {
	r.logger.LogAttrs(context.Background(), slog.LevelWarn, "coco: "+message, attrs...)
}

// due reports whether a line on this topic may be logged now.
func (r *reporter) due(topic string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, logged := r.loggedAt[topic]; logged && time.Since(last) < failureLogInterval {
		return false
	}
	if r.loggedAt == nil {
		r.loggedAt = map[string]time.Time{}
	}
	r.loggedAt[topic] = time.Now()
	return true
}

func (r *reporter) safely(observe func()) {
	defer func() {
		if p := recover(); p != nil && r.due("panic") {
			r.warn("an observer panicked", slog.String("panic", fmt.Sprint(p)))
		}
	}()
	observe()
}

func (r *reporter) storeFailed(op string, err error) {
	if r.due(op) {
		r.warn("a call to the store failed", slog.String("operation", op), slog.String("error", err.Error()))
	}
	for _, o := range r.observers {
		r.safely(func() { o.StoreFailed(op, err) })
	}
}

func (r *reporter) renewed(took time.Duration, err error) {
	for _, o := range r.observers {
		r.safely(func() { o.Renewed(took, err) })
	}
}

// endings are the functions that observers returned for one wait or hold.
type endings []func(error)

func (r *reporter) ended(e endings, err error) {
	for _, end := range slices.Backward(e) {
		if end != nil {
			r.safely(func() { end(err) })
		}
	}
}

func (r *reporter) waitStarted(ctx context.Context, resource store.Resource) (e endings) {
	for _, o := range r.observers {
		r.safely(func() { e = append(e, o.WaitStarted(ctx, resource)) })
	}
	return e
}

func (r *reporter) holdStarted(ctx context.Context, resource store.Resource, token int64) (_ context.Context, e endings) {
	for _, o := range r.observers {
		r.safely(func() {
			child, end := o.HoldStarted(ctx, resource, token)
			if e = append(e, end); child != nil {
				ctx = child
			}
		})
	}
	return ctx, e
}
