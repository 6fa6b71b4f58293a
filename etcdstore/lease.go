package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/internal/batch"
	"github.com/coco/coco/sdk/store"
)

const (
	// choreTimeout bounds work that no caller waits for.
	choreTimeout = 5 * time.Second
)

// lease is a marker and claims on carriers, and a client record on an etcd lease of its own.
type lease struct {
	store *Store
	// id is that of the very first carrier.
	id, record clientv3.LeaseID
	ttl        time.Duration
	writes     *batch.Pipeline[*write]

	// background is the parent of the lease's goroutines, and chores counts them.
	background context.Context
	stop       context.CancelFunc
	chores     sync.WaitGroup

	// authOn is nil until etcd has been asked. askingAuth and carrying are semaphores.
	authOn               atomic.Pointer[bool]
	askingAuth, carrying chan struct{}
	// unanswered counts the keep-alives since the last one that is known to have renewed the lease.
	unanswered atomic.Int64
	rounds     rounds

	mu          sync.Mutex
	closed      bool
	refreshedAt time.Time
	carriers    carriers
	history     history
	moving      *move
	slots       slots
}

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.etcd.Redial()
	before, err := s.etcd.Get(ctx, string(s.keys), clientv3.WithCountOnly())
	if err != nil {
		return nil, s.etcd.WrapError(err)
	}
	var granting errgroup.Group
	var record *clientv3.LeaseGrantResponse
	granting.Go(func() (err error) {
		record, err = s.etcd.Grant(ctx, ttl+schema.LossMemory+schema.RecordRefresh)
		return err
	})
	granted, err := s.etcd.Grant(ctx, ttl)
	if recordErr := granting.Wait(); recordErr != nil {
		return nil, recordErr // The other lease has no keys, and expires unseen.
	}

	var l *lease
	if err == nil {
		l = s.newLease(granted.ID, record.ID, ttl)
		l.carriers.term = before.Header.GetRaftTerm()
		l.history = history{cluster: before.Header.GetClusterId(), revision: before.Header.GetRevision()}
		err = l.announce(ctx, schema.LeaseRecord{Owner: owner, TTL: granted.TTL, StartedMS: time.Now().UnixMilli()})
	}
	if err != nil {
		// The records may have been written, and would show a loss that never was.
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		if s.etcd.Revoke(tidy, record.ID) == nil && l != nil {
			_ = s.etcd.Revoke(tidy, l.id)
		}
		return nil, err
	}
	l.background, l.stop = context.WithCancel(context.Background())
	return l, nil
}

func (s *Store) newLease(id, record clientv3.LeaseID, ttl time.Duration) *lease {
	l := &lease{
		store: s, id: id, record: record, ttl: ttl, refreshedAt: time.Now(), carriers: carriers{first: grantedCarrier(id)},
		askingAuth: make(chan struct{}, 1), carrying: make(chan struct{}, maxCarrying),
	}
	l.writes = l.newWritePipeline()
	return l
}

// announce writes the lease's records. Meanwhile it tries a keep-alive, so that nobody is given a
// hold which could never be renewed.
func (l *lease) announce(ctx context.Context, r schema.LeaseRecord) error {
	s, value, began := l.store, schema.EncodeRecord(&r), time.Now()
	trial, endTrial := context.WithCancel(ctx)
	defer endTrial()
	var renewing errgroup.Group
	renewing.Go(func() error { return s.etcd.KeepAlive(trial, l.id, l.ttl) })
	_, err := s.etcd.Txn(ctx, nil, []clientv3.Op{
		clientv3.OpPut(l.marker(), value, clientv3.WithLease(l.id)),
		clientv3.OpPut(s.keys.Client(l.ID()), value, clientv3.WithLease(l.record)),
	})
	roundTrip := time.Since(began)
	if err != nil {
		endTrial()
	}
	switch renewErr := renewing.Wait(); {
	case err != nil:
		return s.etcd.WrapError(err)
	case errors.Is(renewErr, conn.ErrNotRenewed):
		return fmt.Errorf("%w: etcd grants leases but does not renew them; %s: %w", store.ErrRefused, conn.ProxyHint, renewErr)
	case renewErr != nil:
		return fmt.Errorf("a new lease was not renewed (%s): %w", conn.ProxyHint, s.etcd.WrapError(renewErr))
	}
	l.writes.Expect(roundTrip)
	return nil
}

func (l *lease) ID() store.LeaseID { return store.LeaseID(l.id) }

func (l *lease) marker() string { return l.store.keys.Marker(l.ID()) }

// choreLocked starts work that no caller waits for, unless the lease is closed.
func (l *lease) choreLocked(do func(context.Context)) {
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
	l.writes.Close()
	l.chores.Wait()

	s := l.store
	s.spares.closeAll()
	s.etcd.Redial()
	l.mu.Lock()
	// The marker is on the first carrier or, during a move, on a former one.
	marked, extra := append(slices.Clone(l.carriers.former), l.carriers.first.id), l.carriers.extraIDs()
	l.mu.Unlock()
	revokeCarriers := func() error { return cmp.Or(s.etcd.Revoke(ctx, marked...), s.etcd.Revoke(ctx, extra...)) }
	switch how {
	case store.Lost:
		return revokeCarriers()
	case store.Clean:
		// A client record without its marker is what a loss looks like, so they go together.
		_, err := s.etcd.Txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(l.marker()), clientv3.OpDelete(s.keys.Client(l.ID()))})
		if conn.OverQuota(err) {
			return cmp.Or(s.etcd.Revoke(ctx, l.record), revokeCarriers())
		}
		if err != nil {
			return s.etcd.WrapError(err)
		}
		return cmp.Or(revokeCarriers(), s.etcd.Revoke(ctx, l.record))
	}
	return nil
}
