package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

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

var errLeaderChanged = errors.New("etcd: the leader changed during a renewal")

// lease is an etcd lease with its marker, its client record and its claims.
type lease struct {
	store      *Store
	id, record clientv3.LeaseID

	// background is the parent of the lease's goroutines, and chores counts them.
	background context.Context
	stop       context.CancelFunc
	chores     sync.WaitGroup

	mu          sync.Mutex
	closed      bool
	refreshedAt time.Time
	slots       slots
	pending     []*write
	lanes       map[*lane]struct{}
}

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.redial()
	granted, err := s.grant(ctx, ttl)
	if err != nil {
		return nil, err
	}
	record, err := s.grant(ctx, ttl+lossMemory+recordRefresh)
	if err != nil {
		return nil, err // The first lease has no keys, and expires unseen.
	}
	l := &lease{store: s, id: granted.ID, record: record.ID, refreshedAt: time.Now(), lanes: map[*lane]struct{}{}}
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

// Renew believes a keep-alive only if a linearizable read then succeeds in the same raft term,
// because a leader that has been deposed, and does not know it yet, still acknowledges them.
func (l *lease) Renew(ctx context.Context) error {
	s := l.store
	s.redial()
	kept, err := s.keepAlive(ctx, l.id)
	if err != nil {
		return s.explainOn(l.id, err)
	}
	read, err := s.get(ctx, l.marker(), clientv3.WithCountOnly())
	switch {
	case err != nil:
		return s.explain(err)
	case read.Count == 0:
		return store.ErrNoLease
	case read.Header.GetRaftTerm() != kept.GetRaftTerm():
		return errLeaderChanged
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

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	s := l.store
	key, token, err := l.locate(ctx, c)
	if err != nil {
		return err
	}
	kept, err := s.grant(ctx, keep)
	if err != nil {
		return err
	}
	value := encodeRecord(runRecord{versioned: currentFormat, Token: token, AtMS: time.Now().UnixMilli()})
	resp, err := s.txn(ctx, []clientv3.Cmp{createdAt(key, revisionOf(token))},
		[]clientv3.Op{clientv3.OpPut(s.keys.run(c.Resource.Name, run), value, clientv3.WithLease(kept.ID))})
	if err != nil || resp.Succeeded {
		return s.explain(err)
	}
	_ = s.revoke(ctx, kept.ID) // It has no keys, and expires by itself otherwise.
	return l.whyMissing(ctx, c.ID)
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
	switch how {
	case store.Lost:
		return s.revoke(ctx, l.id)
	case store.Clean:
		// A client record without its marker is what a loss looks like, so they go together.
		_, err := s.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(l.marker()), clientv3.OpDelete(s.keys.client(l.ID()))})
		if overQuota(err) {
			return cmp.Or(s.revoke(ctx, l.record), s.revoke(ctx, l.id))
		}
		if err != nil {
			return s.explain(err)
		}
		return cmp.Or(s.revoke(ctx, l.id), s.revoke(ctx, l.record))
	}
	return nil
}
