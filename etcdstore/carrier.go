package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/sdk/store"
)

const (
	// movers is the number of transactions in flight during a move.
	movers = 4
	// movePause follows a step that has failed.
	movePause = 50 * time.Millisecond
)

var errMoved = errors.New("etcd: the leader has changed, and the lease with it")

// carrier is the etcd lease that a lease's keys are attached to. It never changes.
//
// A leader that was frozen may, as it thaws, revoke the leases that it knows and takes to have
// expired, though its successor has renewed them. So a carrier is renewed only in the raft term
// that granted it. In a later term the keys move to a new one, of which no earlier leader knows.
type carrier struct {
	id clientv3.LeaseID
	// term had begun before the grant was sent.
	term uint64
	// former are the earlier carriers that may still have keys.
	former []clientv3.LeaseID
}

// explainVia is explain for a call that named on, which a move may have revoked meanwhile.
func (l *lease) explainVia(on *carrier, err error) error {
	switch {
	case !errors.Is(err, rpctypes.ErrLeaseNotFound):
		return l.store.explain(err)
	case l.carrier.Load().id != on.id:
		return errMoved
	}
	return fmt.Errorf("lease %s: %w", l.ID(), store.ErrNoLease)
}

// move is one attempt to put all of a lease's keys on one carrier. It may outlast the renewals that wait for it.
type move struct {
	done chan struct{}
	err  error
}

// awaitMove starts a move off from, unless one is under way or from has been replaced.
func (l *lease) awaitMove(ctx context.Context, from *carrier, term uint64) error {
	l.mu.Lock()
	m := l.moving
	if m == nil && l.carrier.Load() == from && !l.closed {
		m = &move{done: make(chan struct{})}
		l.moving = m
		l.chores.Go(func() {
			m.err = l.moveKeys(l.background, from, term)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.moving = nil
			close(m.done)
		})
	}
	l.mu.Unlock()
	if m == nil {
		return l.store.explain(l.background.Err())
	}
	select {
	case <-m.done:
		return m.err
	case <-ctx.Done():
		return fmt.Errorf("move the claims after a change of leader: %w", l.store.explain(ctx.Err()))
	}
}

func (l *lease) moveKeys(ctx context.Context, from *carrier, term uint64) error {
	s, to := l.store, from
	if term != from.term {
		err := l.insist(ctx, func(ctx context.Context) error {
			granted, err := s.grant(ctx, l.ttl)
			if err == nil {
				to = &carrier{id: granted.ID, term: term, former: append(slices.Clip(from.former), from.id)}
			}
			return err
		})
		if err != nil {
			return err
		}
		l.carrier.Store(to)
	}

	// From here on, no put on a former carrier is reported as landed: see landedOn.
	_, keys := l.knownClaims()
	parts, partsCtx := errgroup.WithContext(ctx)
	for part := range slices.Chunk(keys, max(s.carryWidth()*s.carryWidth(), len(keys)/movers+1)) {
		parts.Go(func() error { return l.carry(partsCtx, to, part...) })
	}
	if err := parts.Wait(); err != nil {
		return err
	}
	// The marker comes last, so that the lease ends if the old carrier does before the claims are off it.
	if err := l.carry(ctx, to, l.marker()); err != nil {
		return err
	}
	// This also takes along the puts that arrived late.
	if err := l.insist(ctx, func(ctx context.Context) error { return s.revoke(ctx, to.former...) }); err != nil {
		return err
	}
	l.carrier.Store(&carrier{id: to.id, term: to.term})
	return nil
}

// insist repeats a step until etcd carries it out or refuses. Its patience starts short, as a new
// leader drops requests, and grows, so that a slow one is still heard.
func (l *lease) insist(ctx context.Context, step func(context.Context) error) error {
	for patience := min(l.ttl/6, 2*time.Second); ; patience = min(2*patience, l.ttl) {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := step(attempt)
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) || errors.Is(l.store.explain(err), store.ErrRefused) {
			return err
		}
		select {
		case <-time.After(movePause):
		case <-ctx.Done():
			return err
		}
	}
}
