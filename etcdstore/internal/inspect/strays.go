package inspect

import (
	"context"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// RemoveStray implements [store.StrayRemover]. It leaves the record's etcd lease alone, as that may
// be anybody's. The parts of a latch that was overwritten go when that lease expires.
func (s *Inspector) RemoveStray(ctx context.Context, key string) error {
	if !strings.HasPrefix(key, string(s.keys)) {
		return fmt.Errorf("%w: this store's keys begin with %q", store.ErrNoStray, s.keys)
	}
	if r, queued := s.keys.ResourceOf(key); queued {
		return fmt.Errorf("%w: it lies in the queue of %s, from which `cocotop evict --force` removes it", store.ErrNoStray, r)
	}
	kvs, err := s.etcd.GetAll(ctx, key)
	if err != nil {
		return err
	}
	kv := kvs[0]
	if kv == nil || !isStray(s.keys, kv) {
		return store.ErrNoStray
	}
	resp, err := s.etcd.Client.Txn(ctx).If(conn.NotModifiedSince(kv)).Then(clientv3.OpDelete(key)).Commit()
	if err == nil && !resp.Succeeded {
		return fmt.Errorf("%w: it has just changed", store.ErrNoStray)
	}
	return s.etcd.WrapError(err)
}

// isStray reports whether an inspection would call the record a stray, or a run's would fail Once.
func isStray(l schema.Layout, kv *mvccpb.KeyValue) bool {
	if l.AddressOf(string(kv.Key)).Folder == schema.RunDir {
		_, err := schema.DecodeRun(kv)
		return err != nil
	}
	var u store.Update
	newRecordDecoder(l).put(&u, kv)
	return len(u.Strays.Put) > 0
}
