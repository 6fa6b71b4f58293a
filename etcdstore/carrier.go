package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/sdk/store"
)

// movers is the number of transactions in flight during a move.
const movers = 4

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

// move puts all the lease's keys on a carrier of this term, unless another call has replaced from.
// After a failure, the next call goes on where this one stopped.
func (l *lease) move(ctx context.Context, from *carrier, term uint64) error {
	select {
	case l.moving <- struct{}{}:
		defer func() { <-l.moving }()
	case <-ctx.Done():
		return l.store.explain(ctx.Err())
	}
	if l.carrier.Load() != from {
		return nil
	}
	to := from
	if term != from.term {
		if err := inTime(ctx, func(ctx context.Context) (err error) {
			to, err = l.newCarrier(ctx, from, term)
			return err
		}); err != nil {
			return err
		}
	}

	// From here on, no put on a former carrier is reported as landed: see landedOn.
	_, keys := l.knownClaims()
	parts, partsCtx := errgroup.WithContext(ctx)
	for part := range slices.Chunk(keys, max(defaultMaxOps, len(keys)/movers+1)) {
		parts.Go(func() error { return l.carry(partsCtx, to, part...) })
	}
	if err := parts.Wait(); err != nil {
		return err
	}
	// The marker comes last: if it is there, no claim was lost with a former carrier.
	if err := l.carry(ctx, to, l.marker()); err != nil {
		return err
	}
	// This also takes along the puts that arrived late.
	if err := inTime(ctx, func(ctx context.Context) error { return l.store.revoke(ctx, to.former...) }); err != nil {
		return err
	}
	l.carrier.Store(&carrier{id: to.id, term: to.term})
	return nil
}

func (l *lease) newCarrier(ctx context.Context, from *carrier, term uint64) (*carrier, error) {
	granted, err := l.store.grant(ctx, l.ttl)
	if err != nil {
		return nil, err
	}
	to := &carrier{id: granted.ID, term: term, former: append(slices.Clip(from.former), from.id)}
	l.carrier.Store(to)
	return to, nil
}

// inTime keeps a request that etcd has dropped from holding up a move, and the renewals behind it.
func inTime(ctx context.Context, step func(context.Context) error) error {
	const stepTimeout = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return step(ctx)
}

// carry attaches those of the keys that are on a former carrier to this one. They keep their create
// revisions, and so their tokens and fences. A transaction that arrives late changes nothing.
func (l *lease) carry(ctx context.Context, to *carrier, keys ...string) error {
	s := l.store
	err := s.inChunks(keys, func(from, end int) (err error) {
		for done := false; !done && err == nil; {
			err = inTime(ctx, func(ctx context.Context) (err error) {
				done, err = s.carryOnce(ctx, to, keys[from:end])
				return err
			})
		}
		return err
	})
	return l.explainVia(to, err)
}

// carryOnce reports false if a key changed meanwhile, or they did not all fit one transaction.
func (s *Store) carryOnce(ctx context.Context, to *carrier, keys []string) (done bool, _ error) {
	kvs, err := s.getAll(ctx, keys...)
	if err != nil {
		return false, err
	}
	kvs = slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		return !slices.Contains(to.former, clientv3.LeaseID(kv.GetLease()))
	})
	if len(kvs) == 0 {
		return true, nil
	}
	var guards []clientv3.Cmp
	var puts []clientv3.Op
	for size := 0; len(puts) < len(kvs) && size < maxTxnKeyBytes; {
		kv := kvs[len(puts)]
		guards = append(guards, clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision))
		puts = append(puts, clientv3.OpPut(string(kv.Key), movedValue(kv), clientv3.WithLease(to.id)))
		size += len(kv.Key) + len(kv.Value)
	}
	resp, err := s.txn(ctx, guards, puts)
	return err == nil && resp.Succeeded && len(puts) == len(kvs), err
}

// carrierOf finds a live lease's carrier from outside.
func (s *Store) carrierOf(ctx context.Context, id store.LeaseID) (clientv3.LeaseID, error) {
	kvs, err := s.getAll(ctx, s.keys.marker(id))
	if err == nil && kvs[0] == nil {
		err = store.ErrNoLease
	}
	return clientv3.LeaseID(kvs[0].GetLease()), err
}
