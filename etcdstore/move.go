package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

// movePause follows a step that has failed.
const movePause = 50 * time.Millisecond

// move is one attempt to take all of a lease's keys off its former carriers. It may outlast the
// renewals that wait for it.
//
// A leader that was frozen may, as it thaws, revoke the leases that it knows and takes to have
// expired, though its successor has renewed them. So a carrier is renewed only in the raft term
// that granted it. In a later term the keys move to new ones, of which no earlier leader knows.
type move struct {
	done chan struct{}
	err  error
}

// awaitMove waits for the move that is under way, or else starts the one that is needed. newTerm,
// unless it is zero, is a term that has begun since first was granted.
func (l *lease) awaitMove(ctx context.Context, first *carrier, newTerm uint64) error {
	l.mu.Lock()
	if l.carriers.first != first {
		newTerm = 0
	}
	m := l.moving
	if m == nil && (newTerm != 0 || !l.carriers.settled()) && !l.closed {
		m = &move{done: make(chan struct{})}
		l.moving = m
		l.chores.Go(func() {
			m.err = l.moveKeys(l.background, newTerm)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.moving = nil
			close(m.done)
		})
	}
	l.mu.Unlock()
	if m == nil {
		return l.store.etcd.WrapError(l.background.Err())
	}
	select {
	case <-m.done:
		return m.err
	case <-ctx.Done():
		return fmt.Errorf("move the claims after a change of leader: %w", l.store.etcd.WrapError(ctx.Err()))
	}
}

func (l *lease) moveKeys(ctx context.Context, newTerm uint64) error {
	if newTerm != 0 {
		if err := l.insist(ctx, func(ctx context.Context) error { return l.replaceCarriers(ctx, newTerm) }); err != nil {
			return err
		}
	}
	// No put on a former carrier is reported as landed (see landedOnLocked), so this list is whole.
	l.mu.Lock()
	strandings, former, keys := l.carriers.strandings, slices.Clone(l.carriers.former), l.slots.stranded()
	l.mu.Unlock()

	parts := slices.Collect(slices.Chunk(keys, l.store.carrySize()))
	if err := conn.EachAtOnce(ctx, len(parts), func(ctx context.Context, i int) error { return l.carry(ctx, parts[i]...) }); err != nil {
		return err
	}
	// The marker comes last, so that the lease ends if its old carrier does before the claims are off it.
	if err := l.carry(ctx, l.marker()); err != nil {
		return err
	}
	if err := l.insist(ctx, func(ctx context.Context) error { return l.revokeFormer(ctx, former) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.carriers.rescued = strandings
	return nil
}

// replaceCarriers makes every carrier former, and grants a new first one.
func (l *lease) replaceCarriers(ctx context.Context, term uint64) error {
	granted, err := l.store.etcd.Grant(ctx, l.ttl)
	if err != nil {
		return err
	}
	l.authOn.Store(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	all := &l.carriers
	for _, c := range append(slices.Clone(all.extra), all.first) {
		all.strand(c)
	}
	all.first, all.term, l.history.lowTerm = grantedCarrier(granted.ID), term, 0
	return nil
}

// insist repeats a step until etcd carries it out or refuses. Its patience starts short, as a new
// leader drops requests, and grows, so that a slow one is still heard.
func (l *lease) insist(ctx context.Context, step func(context.Context) error) error {
	for patience := min(l.ttl/6, 2*time.Second); ; patience = min(2*patience, l.ttl) {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := step(attempt)
		cancel()
		if err == nil || errors.Is(err, store.ErrNoLease) || errors.Is(err, store.ErrRefused) {
			return err
		}
		if !retry.Sleep(ctx, movePause) {
			return err
		}
	}
}
