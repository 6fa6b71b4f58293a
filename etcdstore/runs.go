package etcdstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// RunDone implements [store.Store]. A record that cannot be read is an error: to take it for a
// success would skip the job, and to ignore it might repeat one.
func (s *Store) RunDone(ctx context.Context, name, run string) (bool, error) {
	kvs, err := s.getAll(ctx, s.keys.run(name, run))
	if err != nil || kvs[0] == nil {
		return false, err
	}
	_, err = decodeRun(kvs[0])
	return err == nil, err
}

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	s := l.store
	key, token, err := l.locate(ctx, c)
	if err != nil {
		return err
	}
	for {
		kept, err := s.leaseForRun(ctx, keep)
		if err != nil {
			return err
		}
		value := encodeRecord(runRecord{versioned: currentFormat, Token: token, AtMS: time.Now().UnixMilli()})
		resp, err := s.txn(ctx, []clientv3.Cmp{createdAt(key, revisionOf(token))},
			[]clientv3.Op{clientv3.OpPut(s.keys.run(c.Resource.Name, run), value, clientv3.WithLease(kept.id))})
		switch {
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			s.runLeases.retire(kept) // An operator has revoked it.
			continue
		case err != nil || resp.Succeeded:
			return s.explain(err)
		case !kept.shared:
			_ = s.revoke(ctx, kept.id) // It has no keys, and expires by itself otherwise.
		}
		return l.whyMissing(ctx, c.ID)
	}
}
