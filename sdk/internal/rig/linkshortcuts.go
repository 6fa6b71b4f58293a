package rig

import (
	"context"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

// withShortcuts adds the optional interfaces that the lease behind the link has. Their calls count
// as those that they stand for: Enqueue, Remove and RecordRun.
func (l *linkedLease) withShortcuts() store.Lease {
	writer, writes := l.inner.(store.MultiWriter)
	finisher, finishes := l.inner.(store.RunFinisher)
	switch w, f := (linkedWriter{l, writer}), (linkedFinisher{l, finisher}); {
	case writes && finishes:
		return struct {
			store.Lease
			store.MultiWriter
			store.RunFinisher
		}{l, w, f}
	case writes:
		return struct {
			store.Lease
			store.MultiWriter
		}{l, w}
	case finishes:
		return struct {
			store.Lease
			store.RunFinisher
		}{l, f}
	}
	return l
}

type linkedWriter struct {
	lease *linkedLease
	inner store.MultiWriter
}

func (w linkedWriter) MaxEnqueue() int { return w.inner.MaxEnqueue() }

func (w linkedWriter) EnqueueFree(ctx context.Context, claims []store.Claim) ([]store.Placement, error) {
	return askLease(ctx, w.lease, Enqueue, func(ctx context.Context) ([]store.Placement, error) { return w.inner.EnqueueFree(ctx, claims) })
}

func (w linkedWriter) RemoveAll(ctx context.Context, claims []store.Claim) []error {
	errs, err := ask(ctx, w.lease.link, Remove, func(ctx context.Context) ([]error, error) { return w.inner.RemoveAll(ctx, claims), nil })
	if err != nil {
		return slices.Repeat([]error{err}, len(claims))
	}
	return errs
}

type linkedFinisher struct {
	lease *linkedLease
	inner store.RunFinisher
}

func (f linkedFinisher) FinishRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	return f.lease.send(ctx, RecordRun, func(ctx context.Context) error { return f.inner.FinishRun(ctx, c, run, keep) })
}
