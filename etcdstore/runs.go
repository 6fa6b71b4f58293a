package etcdstore

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// RunDone implements [store.Store].
func (s *Store) RunDone(ctx context.Context, name, run string) (bool, error) {
	resp, err := s.get(ctx, s.keys.run(name, run), clientv3.WithCountOnly())
	if err != nil {
		return false, s.explain(err)
	}
	return resp.Count > 0, nil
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
