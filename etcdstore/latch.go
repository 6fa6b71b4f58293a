package etcdstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// CreateLatch implements [store.Latches].
func (s *Store) CreateLatch(ctx context.Context, name string, count int, ttl time.Duration) (store.Latch, error) {
	// Most callers join a latch that exists, so a read first saves them the grant of an etcd lease.
	if existing, err := s.ReadLatch(ctx, name); !errors.Is(err, store.ErrNoLatch) {
		return existing, err
	}
	granted, err := s.etcd.Grant(ctx, ttl)
	if err != nil {
		return store.Latch{}, err
	}
	key := s.keys.Latch(name)
	expires := time.Now().Add(time.Duration(granted.TTL) * time.Second)
	value := schema.EncodeRecord(&schema.LatchRecord{Count: count, ExpiresMS: expires.UnixMilli()})
	kv, err := s.writeLatch(ctx, key, []clientv3.Cmp{conn.CreatedAt(key, 0)}, clientv3.OpPut(key, value, clientv3.WithLease(granted.ID)))
	if err != nil {
		return store.Latch{}, err
	}
	if kv.Lease != int64(granted.ID) {
		_ = s.etcd.Revoke(ctx, granted.ID) // Another client created the latch. If this fails, the empty etcd lease expires.
	}
	return schema.DecodeLatch(name, kv)
}

// writeLatch does the writes if the guards hold, and in any case returns the latch's key as it
// is afterwards, or nil.
func (s *Store) writeLatch(ctx context.Context, key string, guards []clientv3.Cmp, writes ...clientv3.Op) (*mvccpb.KeyValue, error) {
	read := clientv3.OpGet(key)
	resp, err := s.etcd.Txn(ctx, guards, append(writes, read), read)
	if err != nil {
		return nil, s.etcd.WrapError(err)
	}
	return conn.OnlyKey(resp.Responses[len(resp.Responses)-1].GetResponseRange()), nil
}

// ReadLatch implements [store.Latches].
func (s *Store) ReadLatch(ctx context.Context, name string) (store.Latch, error) {
	kvs, err := s.etcd.GetAll(ctx, s.keys.Latch(name))
	if err != nil {
		return store.Latch{}, err
	}
	if kvs[0] == nil {
		return store.Latch{}, store.ErrNoLatch
	}
	return schema.DecodeLatch(name, kvs[0])
}

// CountDown implements [store.Latches].
func (s *Store) CountDown(ctx context.Context, l store.Latch, part string) (store.Latch, error) {
	key, partKey := s.keys.Latch(l.Name), s.keys.Part(l.ID, part)
	return s.updateLatch(ctx, l, []clientv3.Cmp{conn.CreatedAt(partKey, 0)},
		clientv3.OpPut(partKey, "", clientv3.WithLease(clientv3.LeaseID(l.ID))),
		clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithIgnoreLease()))
}

// FailLatch implements [store.Latches].
func (s *Store) FailLatch(ctx context.Context, l store.Latch, cause string) (store.Latch, error) {
	key, onLease := s.keys.Latch(l.Name), clientv3.WithLease(clientv3.LeaseID(l.ID))
	value := schema.EncodeRecord(&schema.LatchRecord{
		Count: l.Count, ExpiresMS: l.Expires.UnixMilli(), Failed: true, Cause: cause,
	})
	return s.updateLatch(ctx, l, nil,
		clientv3.OpPut(s.keys.Failed(l.ID), "", onLease), clientv3.OpPut(key, value, onLease))
}

// updateLatch carries out the writes if the guards hold and this very latch is still there, is above zero and
// has not failed. In any case it returns the latch as it is afterwards.
func (s *Store) updateLatch(ctx context.Context, l store.Latch, guards []clientv3.Cmp, writes ...clientv3.Op) (store.Latch, error) {
	key := s.keys.Latch(l.Name)
	kv, err := s.writeLatch(ctx, key, append([]clientv3.Cmp{
		clientv3.Compare(clientv3.LeaseValue(key), "=", int64(l.ID)),
		clientv3.Compare(clientv3.Version(key), "<", int64(l.Count)+1),
		conn.CreatedAt(s.keys.Failed(l.ID), 0),
	}, guards...), writes...)
	if err != nil {
		return store.Latch{}, err
	}
	return decodeSameLatch(l, kv)
}

func decodeSameLatch(l store.Latch, kv *mvccpb.KeyValue) (store.Latch, error) {
	if kv == nil || kv.Lease != int64(l.ID) {
		return store.Latch{}, store.ErrNoLatch
	}
	return schema.DecodeLatch(l.Name, kv)
}

// DeleteLatch implements [store.Latches].
func (s *Store) DeleteLatch(ctx context.Context, l store.Latch) error {
	return s.etcd.Revoke(ctx, clientv3.LeaseID(l.ID))
}
