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
	tasks     *tasks

	mu         sync.Mutex
	backlog    []func()
	delivering bool
	loggedAt   map[string]time.Time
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
	if !r.delivering {
		r.delivering = true
		r.tasks.spawn(r.deliver)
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
	r.delivering = false
}

func (r *reporter) warn(message string, attrs ...slog.Attr) {
	r.logger.LogAttrs(context.Background(), slog.LevelWarn, "coco: "+message, attrs...)
}

// warnEvery logs a message off the caller's goroutine, unless it has done so within the interval.
func (r *reporter) warnEvery(interval time.Duration, message string, attrs ...slog.Attr) {
	if r.takeTurn(message, interval) {
		r.later(func() { r.warn(message, attrs...) })
	}
}

// takeTurn reports whether a line on this topic may be logged now, and if so counts it as logged.
func (r *reporter) takeTurn(topic string, interval time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, logged := r.loggedAt[topic]; logged && time.Since(last) < interval {
		return false
	}
	r.loggedAt[topic] = time.Now()
	return true
}

func (r *reporter) safely(observe func()) {
	defer func() {
		if p := recover(); p != nil && r.takeTurn("panic", failureLogInterval) {
			r.warn("an observer panicked", slog.String("panic", fmt.Sprint(p)))
		}
	}()
	observe()
}

func (r *reporter) storeFailed(op string, err error) {
	if r.takeTurn(op, failureLogInterval) {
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
	if !answered(err) {
		r.storeFailed("renew", err)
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
