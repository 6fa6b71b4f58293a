//go:build !released

package main

import (
	"context"
	"sync"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk/store"
)

// shortcutLease has the optional interfaces of a lease, which wrapping it would hide from the SDK.
type shortcutLease struct {
	stallingLease
	store.MultiWriter
	finisher store.RunFinisher
}

func withShortcuts(l stallingLease) store.Lease {
	return shortcutLease{l, l.Lease.(store.MultiWriter), l.Lease.(store.RunFinisher)}
}

func (l shortcutLease) EnqueueFree(ctx context.Context, claims []store.Claim) ([]store.Placement, error) {
	placed, err := l.MultiWriter.EnqueueFree(ctx, claims)
	if len(placed) > 2 {
		l.pod.tookShortcut(history.SeveralNames)
	}
	return placed, err
}

func (l shortcutLease) FinishRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	l.pod.tookShortcut(history.FinishedRun)
	return l.finisher.FinishRun(ctx, c, run, keep)
}

var shortcutsTaken sync.Map

func (p *pod) tookShortcut(name string) {
	if _, again := shortcutsTaken.LoadOrStore(name, true); !again {
		p.finish(history.Event{Kind: history.Shortcut, Name: name, Start: history.Now()})
	}
}

// GrantEarly wraps the lease, as Grant does.
func (s etcdStore) GrantEarly(ctx context.Context, owner store.Owner, ttl time.Duration, early func(store.Lease)) (store.Lease, error) {
	return s.wrap(s.Store.GrantEarly(ctx, owner, ttl, func(l store.Lease) { early(withShortcuts(stallingLease{l, s.mischief})) }))
}
