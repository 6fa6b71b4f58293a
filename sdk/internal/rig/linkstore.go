package rig

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Store is the near end of the link. It notifies, waits for turns and watches crowds if the store behind it does.
// Its Unwrap never leads to that store, which would let calls bypass the link.
func (l *Link) Store() store.Store {
	plain := linkedStore{l}
	notifier, ok := store.As[store.Notifier](l.inner)
	if !ok {
		return plain
	}
	notifying := linkedNotifier{plain, notifier}
	turns, takesTurns := store.As[store.TurnWaiter](l.inner)
	crowds, watchesCrowds := store.As[store.CrowdWatcher](l.inner)
	switch {
	case takesTurns && watchesCrowds:
		return struct {
			linkedTurnWaiter
			linkedCrowds
		}{linkedTurnWaiter{notifying, turns}, linkedCrowds{l, crowds}}
	case takesTurns:
		return linkedTurnWaiter{notifying, turns}
	case watchesCrowds:
		return struct {
			linkedNotifier
			linkedCrowds
		}{notifying, linkedCrowds{l, crowds}}
	}
	return notifying
}

type linkedStore struct{ link *Link }

func (s linkedStore) Ping(ctx context.Context) error {
	return s.link.send(ctx, Ping, s.link.inner.Ping)
}

func (s linkedStore) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	return ask(ctx, s.link, Grant, func(ctx context.Context) (store.Lease, error) {
		inner, err := s.link.inner.Grant(ctx, owner, ttl)
		if err != nil {
			return nil, err
		}
		lease := &linkedLease{link: s.link, inner: inner}
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		s.link.leases = append(s.link.leases, lease)
		return lease.withShortcuts(), nil
	})
}

func (s linkedStore) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	return ask(ctx, s.link, Queue, func(ctx context.Context) (store.Queue, error) { return s.link.inner.Queue(ctx, r) })
}

func (s linkedStore) Owners(ctx context.Context, ids []store.LeaseID) (map[store.LeaseID]store.Owner, error) {
	return ask(ctx, s.link, Owners, func(ctx context.Context) (map[store.LeaseID]store.Owner, error) {
		return s.link.inner.Owners(ctx, ids)
	})
}

func (s linkedStore) RunDone(ctx context.Context, name, run string) (bool, error) {
	return ask(ctx, s.link, RunDone, func(ctx context.Context) (bool, error) { return s.link.inner.RunDone(ctx, name, run) })
}

func (s linkedStore) CreateLatch(ctx context.Context, name string, count int, ttl time.Duration) (store.Latch, error) {
	return ask(ctx, s.link, CreateLatch, func(ctx context.Context) (store.Latch, error) {
		return s.link.inner.CreateLatch(ctx, name, count, ttl)
	})
}

func (s linkedStore) ReadLatch(ctx context.Context, name string) (store.Latch, error) {
	return ask(ctx, s.link, ReadLatch, func(ctx context.Context) (store.Latch, error) {
		return s.link.inner.ReadLatch(ctx, name)
	})
}

func (s linkedStore) CountDown(ctx context.Context, l store.Latch, part string) (store.Latch, error) {
	return ask(ctx, s.link, CountDown, func(ctx context.Context) (store.Latch, error) {
		return s.link.inner.CountDown(ctx, l, part)
	})
}

func (s linkedStore) FailLatch(ctx context.Context, l store.Latch, cause string) (store.Latch, error) {
	return ask(ctx, s.link, FailLatch, func(ctx context.Context) (store.Latch, error) {
		return s.link.inner.FailLatch(ctx, l, cause)
	})
}

func (s linkedStore) DeleteLatch(ctx context.Context, l store.Latch) error {
	return s.link.send(ctx, DeleteLatch, func(ctx context.Context) error { return s.link.inner.DeleteLatch(ctx, l) })
}

type linkedNotifier struct {
	linkedStore
	inner store.Notifier
}

func (s linkedNotifier) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return follow(ctx, s.link, WatchQueue, report, func(ctx context.Context, report func(store.Change)) error {
		return s.inner.WatchQueue(ctx, r, report)
	})
}

func (s linkedNotifier) WatchLatch(ctx context.Context, l store.Latch, report func(store.Latch)) error {
	return follow(ctx, s.link, WatchLatch, report, func(ctx context.Context, report func(store.Latch)) error {
		return s.inner.WatchLatch(ctx, l, report)
	})
}

func (s linkedNotifier) WatchEvictions(ctx context.Context, id store.LeaseID, report func(store.Eviction)) error {
	return follow(ctx, s.link, WatchEvictions, report, func(ctx context.Context, report func(store.Eviction)) error {
		return s.inner.WatchEvictions(ctx, id, report)
	})
}

type linkedTurnWaiter struct {
	linkedNotifier
	turns store.TurnWaiter
}

func (s linkedTurnWaiter) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (first bool, err error) {
	err = follow(ctx, s.link, AwaitTurn, func(bool) {}, func(ctx context.Context, _ func(bool)) (err error) {
		first, err = s.turns.AwaitTurn(ctx, mine, ahead)
		return err
	})
	return first && err == nil, err
}

type linkedLease struct {
	link  *Link
	inner store.Lease
	// closed is set once inner has been closed. The contract then allows only Remove and Close.
	closed atomic.Bool
}

func (l *linkedLease) ID() store.LeaseID { return l.inner.ID() }

func askLease[T any](ctx context.Context, l *linkedLease, op Op, request func(context.Context) (T, error)) (T, error) {
	return ask(ctx, l.link, op, func(ctx context.Context) (result T, _ error) {
		if l.closed.Load() {
			return result, store.ErrNoLease
		}
		return request(ctx)
	})
}

func (l *linkedLease) send(ctx context.Context, op Op, request Request) error {
	_, err := askLease(ctx, l, op, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (l *linkedLease) Renew(ctx context.Context) error { return l.send(ctx, Renew, l.inner.Renew) }

func (l *linkedLease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Placement, error) {
	return askLease(ctx, l, Enqueue, func(ctx context.Context) (store.Placement, error) {
		return l.inner.Enqueue(ctx, c, opts)
	})
}

func (l *linkedLease) Remove(ctx context.Context, c store.Claim) error {
	return l.link.send(ctx, Remove, func(ctx context.Context) error { return l.inner.Remove(ctx, c) })
}

func (l *linkedLease) Claims(ctx context.Context) ([]store.Claim, error) {
	return askLease(ctx, l, Claims, l.inner.Claims)
}

func (l *linkedLease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	return l.send(ctx, RecordRun, func(ctx context.Context) error { return l.inner.RecordRun(ctx, c, run, keep) })
}

func (l *linkedLease) Close(ctx context.Context, how store.Ending) error {
	request := func(ctx context.Context) error {
		l.closed.Store(true)
		return l.inner.Close(ctx, how)
	}
	if how == store.Abandoned {
		return request(ctx) // It writes nothing, so it does not cross the link.
	}
	return l.link.send(ctx, Close, request)
}

func (l *Link) openLeases() []*linkedLease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.leases), func(lease *linkedLease) bool { return lease.closed.Load() })
}

// RevokeLeases ends the client's leases behind its back.
func (l *Link) RevokeLeases(ctx context.Context) error {
	var errs []error
	for _, lease := range l.openLeases() {
		lease.closed.Store(true)
		errs = append(errs, lease.inner.Close(ctx, store.Lost))
	}
	return errors.Join(errs...)
}

// RemoveClaim takes one of the client's claims out of the store behind its back.
func (l *Link) RemoveClaim(ctx context.Context, c store.Claim) error {
	for _, lease := range l.openLeases() {
		if lease.ID() == c.Lease {
			return lease.inner.Remove(ctx, c)
		}
	}
	return store.ErrNoLease
}
