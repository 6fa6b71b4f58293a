package etcdstore

import (
	"context"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

var _ store.StrayRemover = (*Store)(nil)

// RemoveStray implements [store.StrayRemover]. It leaves the record's etcd lease alone, as that may
// be anybody's. The parts of a latch that was overwritten go when that lease expires.
func (s *Store) RemoveStray(ctx context.Context, key string) error {
	if !strings.HasPrefix(key, string(s.keys)) {
		return fmt.Errorf("%w: this store's keys begin with %q", store.ErrNoStray, s.keys)
	}
	if r, queued := s.keys.resourceOf(key); queued {
		return fmt.Errorf("%w: it lies in the queue of %s, from which `cocotop evict --force` removes it", store.ErrNoStray, r)
	}
	kvs, err := s.getAll(ctx, key)
	if err != nil {
		return err
	}
	kv := kvs[0]
	if kv == nil || !s.keys.isStray(kv) {
		return store.ErrNoStray
	}
	resp, err := s.client.Txn(ctx).If(notModifiedSince(kv)).Then(clientv3.OpDelete(key)).Commit()
	if err == nil && !resp.Succeeded {
		return fmt.Errorf("%w: it has just changed", store.ErrNoStray)
	}
	return s.explain(err)
}

// isStray reports whether an inspection would call the record a stray, or a run's would fail Once.
func (l layout) isStray(kv *mvccpb.KeyValue) bool {
	if l.addressOf(string(kv.Key)).folder == runDir {
		_, err := decodeRun(kv)
		return err != nil
	}
	var u store.Update
	newRecordDecoder(l).put(&u, kv)
	return len(u.Strays.Put) > 0
}

// notModifiedSince is true while a key is as it was read.
func notModifiedSince(read *mvccpb.KeyValue) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(string(read.Key)), "=", read.ModRevision)
}
