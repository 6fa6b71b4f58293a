package etcdstore

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
)

// Each election gives every etcd lease its whole ttl again. On a cluster that has one a day, a record
// that is kept for a day would never go. So live clients sweep: they remove the records that are
// overdue by the times written in them. This file decides who sweeps and when.

const (
	// sweepDelay is the least time from a store's first renewal, or from an election, to its sweep. It
	// spares short-lived clients, and leaves a new leader to the clients that must move their claims.
	sweepDelay = 20 * time.Second
	// sweepInterval is the time between sweeps, by whichever client, while there is no election.
	sweepInterval = time.Hour
	// sweepTimeout bounds each request of a sweep.
	sweepTimeout = 10 * time.Second
)

// sweepSchedule says when a store next offers to sweep.
type sweepSchedule struct {
	mu sync.Mutex
	// term is the highest raft term that a renewal has seen.
	term uint64
	next time.Time
}

// due reports whether to make an offer now. Times are spread, so that clients do not all do so at once.
func (s *sweepSchedule) advance(now time.Time, term uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if soon := now.Add(sweepDelay + rand.N(sweepDelay)); s.next.IsZero() || term > s.term && soon.Before(s.next) {
		s.next = soon
	}
	s.term = max(s.term, term)
	if now.Before(s.next) {
		return false
	}
	s.next = now.Add(sweepInterval + rand.N(sweepInterval/4))
	return true
}

// sweep removes what is overdue, unless another client has lately set out to.
func (s *Store) sweep(ctx context.Context) error {
	term, mine, err := s.takeSweepTurn(ctx)
	if err != nil || !mine {
		return err
	}
	return (&sweeper{store: s, term: term}).run(ctx)
}

// takeSweepTurn lets one client sweep in each sweepInterval and each raft term. Two that sweep at once
// would only waste effort.
func (s *Store) takeSweepTurn(ctx context.Context) (term uint64, mine bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	key := s.keys.Sweep()
	read, err := s.etcd.Get(ctx, key)
	if err != nil {
		return 0, false, err
	}
	term, free := read.Header.GetRaftTerm(), conn.CreatedAt(key, 0)
	if len(read.Kvs) > 0 {
		last, err := schema.DecodeRecord[schema.SweepRecord](read.Kvs[0])
		if err == nil && last.Term >= term && time.Since(time.UnixMilli(last.AtMS)).Abs() < sweepInterval {
			return term, false, nil
		}
		free = conn.NotModifiedSince(read.Kvs[0])
	}
	kept, err := s.etcd.Grant(ctx, sweepInterval)
	if err != nil {
		return 0, false, err
	}
	value := schema.EncodeRecord(&schema.SweepRecord{Term: term, AtMS: time.Now().UnixMilli()})
	resp, err := s.etcd.Client.Txn(ctx).If(free).Then(clientv3.OpPut(key, value, clientv3.WithLease(kept.ID))).Commit()
	switch {
	case err != nil:
		return 0, false, err
	case !resp.Succeeded:
		return term, false, s.etcd.Revoke(ctx, kept.ID)
	case len(read.Kvs) > 0:
		return term, true, s.revokeIfEmpty(ctx, clientv3.LeaseID(read.Kvs[0].Lease))
	}
	return term, true, nil
}

// revokeIfEmpty spares a lease that still has keys, as they may be anybody's.
func (s *Store) revokeIfEmpty(ctx context.Context, id clientv3.LeaseID) error {
	life, err := s.etcd.TimeToLive(ctx, id, clientv3.WithAttachedKeys())
	if err != nil || life.GrantedTTL == 0 || len(life.Keys) > 0 {
		return err
	}
	return s.etcd.Revoke(ctx, id)
}
