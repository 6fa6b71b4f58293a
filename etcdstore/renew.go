package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// history is what a lease's renewals have seen of the cluster. It is guarded by lease.mu.
type history struct {
	cluster  uint64
	revision int64
	// lowTerm is the lowest raft term that has been reported below the carriers' own, or zero.
	//
	// A member that is fresh from a snapshot reports an old term, which is no reason to move. But a
	// cluster that was restored from a backup counts its terms anew, and there a rise from such a
	// low term is an election like any other.
	lowTerm uint64
}

// renewal is what one round of keep-alives knew as it began.
type renewal struct {
	first   *carrier
	extra   []clientv3.LeaseID
	term    uint64
	settled bool
	history history
}

// Renew believes keep-alives only if the carriers' term still lasts after them. Otherwise a deposed
// leader may have acknowledged them, or may yet revoke the carriers.
func (l *lease) Renew(ctx context.Context) error {
	s := l.store
	s.etcd.Redial()
	for {
		r := l.beginRenewal()
		lacking, term, err := l.keepAlive(ctx, r)
		if errors.Is(err, errRoundOver) {
			continue
		}
		if err != nil {
			return err
		}
		if term < r.term {
			term = max(term, s.termOfAWrite(ctx))
		}
		newTerm := l.noteTerm(r, term)
		if newTerm == 0 && r.settled && !lacking {
			l.sweepIfDue(term)
			break
		}
		if err := l.awaitMove(ctx, r.first, newTerm); err != nil {
			return err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if idle := l.carriers.retireIdle(); len(idle) > 0 {
		// One that cannot be revoked expires by itself.
		l.choreLocked(func(ctx context.Context) { _ = l.revokeFormer(ctx, idle) })
	}
	if time.Since(l.refreshedAt) > schema.RecordRefresh {
		l.refreshedAt = time.Now()
		// The record has a day in hand, so a refresh that fails can wait for the next.
		l.choreLocked(func(ctx context.Context) { _ = s.etcd.KeepAlive(ctx, l.record, schema.LossMemory) })
	}
	return nil
}

func (l *lease) beginRenewal() renewal {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := &l.carriers
	all.renewals++
	return renewal{first: all.first, extra: all.extraIDs(), term: all.term, settled: all.settled(), history: l.history}
}

// keepAlive renews the carriers, and returns the raft term of a linearizable read that followed.
// Only that read can tell that the lease has ended: a deposed leader knows no new carrier. lacking
// says that etcd did not know an extra carrier, whose claims must then be moved if they are still there.
func (l *lease) keepAlive(ctx context.Context, r renewal) (lacking bool, term uint64, _ error) {
	s := l.store
	bounded, cancel := l.rounds.join(ctx)
	defer cancel()
	var extras errgroup.Group
	var unknown []clientv3.LeaseID
	if len(r.extra) > 0 {
		extras.Go(func() (err error) {
			unknown, err = s.etcd.KeepAliveAll(bounded, r.extra, l.ttl)
			return err
		})
	}
	sent := time.Now()
	l.unanswered.Add(1)
	err := s.etcd.KeepAlive(bounded, r.first.id, l.ttl)
	firstUnknown := errors.Is(err, rpctypes.ErrLeaseNotFound)
	prompt := err == nil && time.Since(sent) < conn.FirstHedge && l.unanswered.CompareAndSwap(1, 0)
	if extraErr := extras.Wait(); err == nil || firstUnknown {
		err = extraErr
	}
	if err != nil && ctx.Err() == nil && errors.Is(context.Cause(bounded), errRoundOver) {
		return false, 0, errRoundOver
	} else if err != nil {
		return false, 0, s.etcd.WrapError(err)
	}
	l.rounds.answered(time.Since(sent))

	var confirming errgroup.Group
	if !prompt && !firstUnknown {
		confirming.Go(func() error { return l.confirmKeepAlive(ctx, r.first.id, sent) })
	}
	read, err := s.etcd.Get(ctx, l.marker(), clientv3.WithCountOnly())
	switch unconfirmed := confirming.Wait(); {
	case err != nil:
		return false, 0, s.etcd.WrapError(err)
	case read.Count == 0:
		return false, 0, store.ErrNoLease
	case read.Header.GetClusterId() != r.history.cluster || read.Header.GetRevision() < r.history.revision:
		return false, 0, fmt.Errorf("%w: %w", store.ErrNoLease, conn.ErrNewHistory)
	case firstUnknown:
		return false, 0, errMoved
	case unconfirmed != nil:
		return false, 0, s.etcd.WrapError(unconfirmed)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.revision = max(l.history.revision, read.Header.GetRevision())
	for _, id := range unknown {
		if c := l.carriers.live(id); c != nil {
			l.carriers.strand(c)
		}
	}
	return len(unknown) > 0, read.Header.GetRaftTerm(), nil
}

// confirmKeepAlive asks how long a carrier has left, when an earlier keep-alive may still be on its
// way. etcd's gRPC proxy answers with the next reply that it gets for a lease, which may then be
// the reply to that earlier one. etcd rounds the time left down to a whole second.
func (l *lease) confirmKeepAlive(ctx context.Context, id clientv3.LeaseID, sent time.Time) error {
	since := time.Since(sent)
	life, err := l.store.etcd.TimeToLive(ctx, id)
	if err != nil {
		return err
	}
	if since+time.Duration(min(life.TTL, life.GrantedTTL)+1)*time.Second < l.ttl {
		return fmt.Errorf("%w: it has %d s left", conn.ErrNotRenewed, life.TTL)
	}
	l.unanswered.Store(0)
	return nil
}

// termOfAWrite returns the true raft term, or zero. A member reports the term of the last entry that
// it has applied, so it is given one that changes nothing. One that is fresh from a snapshot may
// refuse, and each try goes to the next endpoint.
func (s *Store) termOfAWrite(ctx context.Context) uint64 {
	for range 3 {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		resp, err := s.etcd.Txn(attempt, nil, []clientv3.Op{clientv3.OpDelete(string(s.keys))})
		if cancel(); err == nil {
			return resp.Header.GetRaftTerm()
		}
	}
	return 0
}

// noteTerm returns term if it shows that the term of r's carriers is over, and otherwise zero.
func (l *lease) noteTerm(r renewal, term uint64) (newTerm uint64) {
	low := r.history.lowTerm
	switch {
	case term == r.term:
	case term > r.term, low != 0 && term > low:
		return term
	default:
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.carriers.first == r.first {
			l.history.lowTerm = term
		}
	}
	return 0
}
