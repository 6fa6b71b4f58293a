package etcdstore

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/coco/coco/sdk/store"
)

// Before 3.6, an etcd that is over its quota refuses every transaction, even one that only reads
// or deletes. Plain reads and deletes still work, and so holds can be kept and released.

func overQuota(err error) bool { return errors.Is(err, rpctypes.ErrNoSpace) }

// getEach fills kvs with one plain read for each key.
func (s *Store) getEach(ctx context.Context, keys []string, kvs []*mvccpb.KeyValue) error {
	for i, key := range keys {
		resp, err := s.read(ctx, key)
		if err != nil {
			return err
		}
		if len(resp.Kvs) > 0 {
			kvs[i] = resp.Kvs[0]
		}
	}
	return nil
}

// removeUnguarded deletes a claim without a transaction, and otherwise returns refusal. Its key
// is never used again, so the delete cannot hit another claim however late it arrives.
func (l *lease) removeUnguarded(ctx context.Context, id store.ClaimID, w *write, refusal error) error {
	l.mu.Lock()
	retired := l.slots.retire(id, w.key, w.deletes)
	l.mu.Unlock()
	if !retired {
		return refusal
	}
	kvs, err := l.store.getAll(ctx, w.key)
	if err != nil {
		return err
	}
	if kvs[0].GetCreateRevision() != w.deletes {
		return store.ErrNoClaim
	}
	_, err = l.store.client.Delete(ctx, w.key)
	return l.store.explain(err)
}
