package etcdstore

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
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

// sweep deletes the records that are overdue, unless another client has lately set out to do that.
func (s *Store) sweep(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &sweeper{etcd: s.etcd, ctx: ctx, timeout: time.AfterFunc(sweepTimeout, cancel)}
	defer w.timeout.Stop()
	if mine, err := w.takeTurn(); err != nil || !mine {
		return err
	}
	for _, folder := range []struct {
		name  string
		sweep func([]*mvccpb.KeyValue) error
	}{
		{schema.ClientDir, w.sweepLosses}, {schema.EvictionDir, w.sweepEvictions}, {schema.LatchDir, w.sweepLatches}, {schema.RunDir, w.sweepRuns},
	} {
		if err := w.sweepFolder(folder.name, folder.sweep); err != nil {
			return err
		}
	}
	return nil
}

// takeTurn lets one client sweep in each sweepInterval and each raft term. If two did sweep at once, they
// would only waste effort.
func (w *sweeper) takeTurn() (mine bool, _ error) {
	key := w.etcd.Keys.Sweep()
	read, err := w.etcd.Get(w.beginRequest(), key)
	if err != nil {
		return false, err
	}
	w.term = read.Header.GetRaftTerm()
	previous := conn.OnlyKey((*pb.RangeResponse)(read))
	if last, err := schema.DecodeRecord[schema.SweepRecord](previous); err == nil &&
		last.Term >= w.term && time.Since(time.UnixMilli(last.AtMS)).Abs() < sweepInterval {
		return false, nil
	}
	kept, err := w.etcd.Grant(w.beginRequest(), sweepInterval)
	if err != nil {
		return false, err
	}
	// The mod revision of an absent key is zero.
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", previous.GetModRevision())
	value := schema.EncodeRecord(&schema.SweepRecord{Term: w.term, AtMS: time.Now().UnixMilli()})
	resp, err := w.etcd.Client.Txn(w.beginRequest()).If(unchanged).Then(clientv3.OpPut(key, value, clientv3.WithLease(kept.ID))).Commit()
	switch {
	case err != nil:
		return false, err
	case !resp.Succeeded:
		return false, w.etcd.Revoke(w.beginRequest(), kept.ID)
	case previous != nil:
		return true, w.revokeIfEmpty(previous.Lease)
	}
	return true, nil
}

// revokeIfEmpty spares a lease that still has keys, as they may be anybody's.
func (w *sweeper) revokeIfEmpty(id int64) error {
	life, err := w.etcd.TimeToLive(w.beginRequest(), clientv3.LeaseID(id), clientv3.WithAttachedKeys())
	if err != nil || life.GrantedTTL == 0 || len(life.Keys) > 0 {
		return err
	}
	return w.etcd.Revoke(w.beginRequest(), clientv3.LeaseID(id))
}
