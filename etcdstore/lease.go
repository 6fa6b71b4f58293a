package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

const (
	// lossMemory is how long a lost lease's client record stays.
	lossMemory = 24 * time.Hour
	// recordRefresh is how often a live client keeps that record's own lease alive.
	recordRefresh = 5 * time.Minute
	// choreTimeout bounds work that no caller waits for.
	choreTimeout = 5 * time.Second
)

// lease is a marker and claims on a carrier, and a client record on an etcd lease of its own.
type lease struct {
	store *Store
	// id is that of the first carrier.
	id, record clientv3.LeaseID
	ttl        time.Duration

	// carrier is replaced only by a move.
	carrier atomic.Pointer[carrier]

	// background is the parent of the lease's goroutines, and chores counts them.
	background context.Context
	stop       context.CancelFunc
	chores     sync.WaitGroup

	mu          sync.Mutex
	closed      bool
	refreshedAt time.Time
	moving      *move
	slots       slots
	pending     []*write
	lanes       map[*lane]struct{}
}

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.redial()
	before, err := s.get(ctx, string(s.keys), clientv3.WithCountOnly())
	if err != nil {
		return nil, s.explain(err)
	}
	granted, err := s.grant(ctx, ttl)
	if err != nil {
		return nil, err
	}
	record, err := s.grant(ctx, ttl+lossMemory+recordRefresh)
	if err != nil {
		return nil, err // The first lease has no keys, and expires unseen.
	}
	l := &lease{store: s, id: granted.ID, record: record.ID, ttl: ttl, refreshedAt: time.Now(), lanes: map[*lane]struct{}{}}
	l.carrier.Store(&carrier{id: granted.ID, term: before.Header.GetRaftTerm()})
	value := encodeRecord(leaseRecord{versioned: currentFormat, Owner: owner, TTL: granted.TTL, StartedMS: time.Now().UnixMilli()})
	_, err = s.txn(ctx, nil, []clientv3.Op{
		clientv3.OpPut(l.marker(), value, clientv3.WithLease(l.id)),
		clientv3.OpPut(s.keys.client(l.ID()), value, clientv3.WithLease(l.record)),
	})
	if err != nil {
		// The records may have been written, and would show a loss that never was.
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_ = s.revoke(tidy, l.record)
		return nil, s.explain(err)
	}
	l.background, l.stop = context.WithCancel(context.Background())
	return l, nil
}

func (l *lease) ID() store.LeaseID { return store.LeaseID(l.id) }

func (l *lease) marker() string { return l.store.keys.marker(l.ID()) }

// Renew believes a keep-alive only if the carrier's term still lasts after it. Otherwise a deposed
// leader may have acknowledged it, or may yet revoke the carrier.
func (l *lease) Renew(ctx context.Context) error {
	s := l.store
	s.redial()
	for {
		on := l.carrier.Load()
		term, err := l.keepAlive(ctx, on)
		if err == nil && term == on.term && on.former == nil {
			break
		}
		if err == nil {
			err = l.awaitMove(ctx, on, term)
		}
		if err != nil {
			return err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.chore(s.probeStream)
	if time.Since(l.refreshedAt) > recordRefresh {
		l.refreshedAt = time.Now()
		// The record has a day in hand, so a refresh that fails can wait for the next.
		l.chore(func(ctx context.Context) { _, _ = s.keepAlive(ctx, l.record) })
	}
	return nil
}

// keepAlive returns the raft term of a linearizable read that followed it. Only that read can tell
// that the lease has ended: a deposed leader knows no new carrier.
func (l *lease) keepAlive(ctx context.Context, on *carrier) (term uint64, _ error) {
	s := l.store
	_, err := s.keepAlive(ctx, on.id)
	unknown := errors.Is(err, rpctypes.ErrLeaseNotFound)
	if err != nil && !unknown {
		return 0, s.explain(err)
	}
	read, err := s.get(ctx, l.marker(), clientv3.WithCountOnly())
	switch {
	case err != nil:
		return 0, s.explain(err)
	case read.Count == 0:
		return 0, store.ErrNoLease
	case unknown:
		return 0, errMoved
	}
	return read.Header.GetRaftTerm(), nil
}

// chore needs mu.
func (l *lease) chore(do func(context.Context)) {
	if !l.closed {
		l.chores.Go(func() {
			ctx, cancel := context.WithTimeout(l.background, choreTimeout)
			defer cancel()
			do(ctx)
		})
	}
}

func (l *lease) Close(ctx context.Context, how store.Ending) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.stop()
	l.chores.Wait()

	s := l.store
	s.spares.closeAll()
	s.redial()
	on := l.carrier.Load()
	carriers := append(slices.Clip(on.former), on.id)
	switch how {
	case store.Lost:
		return s.revoke(ctx, carriers...)
	case store.Clean:
		// A client record without its marker is what a loss looks like, so they go together.
		_, err := s.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(l.marker()), clientv3.OpDelete(s.keys.client(l.ID()))})
		if overQuota(err) {
			return cmp.Or(s.revoke(ctx, l.record), s.revoke(ctx, carriers...))
		}
		if err != nil {
			return s.explain(err)
		}
		return cmp.Or(s.revoke(ctx, carriers...), s.revoke(ctx, l.record))
	}
	return nil
}
