package etcdstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// RunDone implements [store.Store]. A record that cannot be read is an error: to take it for a
// success would skip the job, and to ignore it might repeat one.
func (s *Store) RunDone(ctx context.Context, name, run string) (bool, error) {
	kvs, err := s.etcd.GetAll(ctx, s.keys.Run(name, run))
	if err != nil || kvs[0] == nil {
		return false, err
	}
	_, err = schema.DecodeRun(kvs[0])
	return err == nil, err
}

func (l *lease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	key, token, err := l.locate(ctx, c)
	if err != nil {
		return err
	}
	for range conn.AtOnce.Attempts(ctx) {
		kept, err := l.store.runLeases.take(ctx, l.etcd, keep)
		if err != nil {
			return err
		}
		value := schema.EncodeRecord(&schema.RunRecord{Token: token, AtMS: time.Now().UnixMilli()})
		resp, err := l.etcd.Txn(ctx, []clientv3.Cmp{conn.CreatedAt(key, schema.RevisionOf(token))},
			[]clientv3.Op{clientv3.OpPut(l.etcd.Keys.Run(c.Resource.Name, run), value, clientv3.WithLease(kept.id))})
		switch {
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			l.store.runLeases.retire(kept) // An operator has revoked it.
			continue
		case err != nil || resp.Succeeded:
			return l.etcd.WrapError(err)
		case !kept.shared:
			_ = l.etcd.Revoke(ctx, kept.id) // It has no keys, so if this fails it expires unseen.
		}
		return l.whyMissing(ctx, c.ID)
	}
	return l.etcd.WrapError(ctx.Err())
}
