package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// lease is a [store.Lease]. In etcd it is three things:
//
//   - A marker key. The lease lives exactly as long as its marker does.
//   - Its claims. They and the marker are attached to etcd leases, called carriers, which change over time.
//   - A client record, on an etcd lease of its own that lasts a day longer. A client record without its
//     marker shows operators that the lease was lost.
//
// The type itself has no state that changes. That is in its parts, each of which guards its own:
//
//	tasks      the background goroutines
//	carriers   which etcd leases are live, and which are retired
//	slots      the key of each claim, and the carrier that it is on
//	mover      the move of keys from retired carriers to live ones
//	renewer    keep-alives, and the checks that make them count
//	committer  the puts and deletes of claims, which it gathers into transactions
//
// A part uses only those above it in this list, and so mutexes are only ever nested upward. None is
// held across a call to etcd.
type lease struct {
	*leaseBase
	store     *Store
	carriers  *carriers
	slots     *slots
	renewer   *renewer
	committer *committer
}

// leaseBase is what all the parts of a lease need. Its fields never change.
type leaseBase struct {
	etcd *conn.Conn
	// id is also the id of the lease's very first carrier.
	id store.LeaseID
	// record is the etcd lease of the client record.
	record clientv3.LeaseID
	ttl    time.Duration
	marker string
	tasks  *tasks
}

// Grant implements [store.Store].
func (s *Store) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.etcd.Redial()
	// This read comes first, so that its raft term had begun before the first carrier was asked for.
	before, err := s.etcd.ReadHeader(ctx)
	if err != nil {
		return nil, s.etcd.WrapError(err)
	}
	var granting errgroup.Group
	var record *clientv3.LeaseGrantResponse
	granting.Go(func() (err error) {
		record, err = s.etcd.Grant(ctx, ttl+schema.LossMemory+schema.RecordRefresh)
		return err
	})
	first, err := s.etcd.Grant(ctx, ttl)
	if recordErr := granting.Wait(); recordErr != nil {
		return nil, recordErr // The carrier has no keys, so nobody sees it expire.
	}

	if err == nil {
		l := s.newLease(first.ID, record.ID, ttl, before)
		if err = l.announce(ctx, &schema.LeaseRecord{Owner: owner, TTL: first.TTL, StartedMS: time.Now().UnixMilli()}); err == nil {
			return l, nil
		}
	}
	// The marker and the client record may have been written. The record goes first, because without
	// its marker it would show a loss that never happened.
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	if s.etcd.Revoke(cleanup, record.ID) == nil && first != nil {
		_ = s.etcd.Revoke(cleanup, first.ID)
	}
	return nil, err
}

// newLease puts the parts together. before is the header of a read that preceded the grant of first.
func (s *Store) newLease(first, record clientv3.LeaseID, ttl time.Duration, before *pb.ResponseHeader) *lease {
	id := store.LeaseID(first)
	base := &leaseBase{etcd: s.etcd, id: id, record: record, ttl: ttl, marker: s.keys.Marker(id), tasks: newTasks()}
	carriers := &carriers{
		leaseBase: base, auth: authCheck{etcd: s.etcd, asking: semaphore.NewWeighted(1)},
		first: newFirstCarrier(first, before.GetRaftTerm()), retired: map[clientv3.LeaseID]bool{},
	}
	slots := &slots{carriers: carriers, byClaim: map[store.ClaimID]*slot{}, pools: map[store.Resource]*pool{}}
	mover := &mover{leaseBase: base, carriers: carriers, slots: slots, moving: semaphore.NewWeighted(1), inFlight: semaphore.NewWeighted(maxMovesInFlight)}
	return &lease{
		leaseBase: base, store: s, carriers: carriers, slots: slots, committer: newCommitter(base, carriers, slots, mover),
		renewer: &renewer{
			leaseBase: base, carriers: carriers, mover: mover,
			cluster: before.GetClusterId(), revision: before.GetRevision(), refreshedAt: time.Now(),
		},
	}
}

// announce writes the marker and the client record. At the same time it tries a keep-alive, so that
// nobody is given a hold that could never be renewed.
func (l *lease) announce(ctx context.Context, r *schema.LeaseRecord) error {
	first, value, began := clientv3.LeaseID(l.id), schema.EncodeRecord(r), time.Now()
	trial, endTrial := context.WithCancel(ctx)
	defer endTrial()
	var renewing errgroup.Group
	renewing.Go(func() error { return l.etcd.KeepAlive(trial, first, l.ttl) })
	_, err := l.etcd.Txn(ctx, nil, []clientv3.Op{
		clientv3.OpPut(l.marker, value, clientv3.WithLease(first)),
		clientv3.OpPut(l.etcd.Keys.Client(l.id), value, clientv3.WithLease(l.record)),
	})
	roundTrip := time.Since(began)
	if err != nil {
		endTrial()
	}
	switch renewErr := renewing.Wait(); {
	case err != nil:
		return l.etcd.WrapError(err)
	case errors.Is(renewErr, conn.ErrNotRenewed):
		return fmt.Errorf("%w: etcd grants leases but does not renew them; %s: %w", store.ErrRefused, conn.ProxyHint, renewErr)
	case renewErr != nil:
		return fmt.Errorf("a new lease was not renewed (%s): %w", conn.ProxyHint, l.etcd.WrapError(renewErr))
	}
	l.committer.writes.Expect(roundTrip)
	return nil
}

func (l *lease) ID() store.LeaseID { return l.id }

func (l *lease) Renew(ctx context.Context) error {
	term, err := l.renewer.renew(ctx)
	if err == nil && l.store.sweeps.advance(time.Now(), term) {
		// If the sweep fails, the next one finds what it has left.
		l.tasks.start(func(ctx context.Context) { _ = l.store.sweep(ctx) })
	}
	return err
}

// decodeOwn reports false unless kv lies in a queue and belongs to this lease.
func (l *leaseBase) decodeOwn(kv *mvccpb.KeyValue) (store.Claim, bool) {
	if kv == nil || schema.LeaseOf(kv) != l.id {
		return store.Claim{}, false
	}
	r, inQueue := l.etcd.Keys.ResourceOf(string(kv.Key))
	return schema.DecodeClaim(r, kv), inQueue
}
