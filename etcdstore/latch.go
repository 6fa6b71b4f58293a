package etcdstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// CreateLatch implements [store.Latches].
func (s *Store) CreateLatch(ctx context.Context, name string, count int, ttl time.Duration) (store.Latch, error) {
	// Most callers join, and that needs no lease.
	if existing, err := s.ReadLatch(ctx, name); !errors.Is(err, store.ErrNoLatch) {
		return existing, err
	}
	granted, err := s.grant(ctx, ttl)
	if err != nil {
		return store.Latch{}, err
	}
	key := s.keys.latch(name)
	expires := time.Now().Add(time.Duration(granted.TTL) * time.Second)
	value := encodeRecord(latchRecord{versioned: currentFormat, Count: count, ExpiresMS: expires.UnixMilli()})
	kv, err := s.writeLatch(ctx, key, []clientv3.Cmp{createdAt(key, 0)}, clientv3.OpPut(key, value, clientv3.WithLease(granted.ID)))
	if err != nil {
		return store.Latch{}, err
	}
	if kv.Lease != int64(granted.ID) {
		_ = s.revoke(ctx, granted.ID) // It has no keys, and expires by itself otherwise.
	}
	return decodeLatch(name, kv)
}

// writeLatch does the writes if the guards hold, and in any case returns the latch's key as it
// is afterwards, or nil.
func (s *Store) writeLatch(ctx context.Context, key string, guards []clientv3.Cmp, writes ...clientv3.Op) (*mvccpb.KeyValue, error) {
	read := clientv3.OpGet(key)
	resp, err := s.txn(ctx, guards, append(writes, read), read)
	if err != nil {
		return nil, s.explain(err)
	}
	return onlyKey(resp.Responses[len(resp.Responses)-1]), nil
}

// ReadLatch implements [store.Latches].
func (s *Store) ReadLatch(ctx context.Context, name string) (store.Latch, error) {
	kvs, err := s.getAll(ctx, s.keys.latch(name))
	if err != nil {
		return store.Latch{}, err
	}
	if kvs[0] == nil {
		return store.Latch{}, store.ErrNoLatch
	}
	return decodeLatch(name, kvs[0])
}

// CountDown implements [store.Latches].
func (s *Store) CountDown(ctx context.Context, l store.Latch, part string) (store.Latch, error) {
	key, partKey := s.keys.latch(l.Name), s.keys.part(l.ID, part)
	kv, err := s.writeLatch(ctx, key, append(s.stillCounting(l), createdAt(partKey, 0)),
		clientv3.OpPut(partKey, "", clientv3.WithLease(clientv3.LeaseID(l.ID))),
		clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithIgnoreLease()))
	if err != nil {
		return store.Latch{}, err
	}
	return decodeSameLatch(l, kv)
}

// FailLatch implements [store.Latches].
func (s *Store) FailLatch(ctx context.Context, l store.Latch, cause string) (store.Latch, error) {
	key, onLease := s.keys.latch(l.Name), clientv3.WithLease(clientv3.LeaseID(l.ID))
	value := encodeRecord(latchRecord{
		versioned: currentFormat, Count: l.Count, ExpiresMS: l.Expires.UnixMilli(), Failed: true, Cause: cause,
	})
	kv, err := s.writeLatch(ctx, key, s.stillCounting(l),
		clientv3.OpPut(s.keys.failed(l.ID), "", onLease), clientv3.OpPut(key, value, onLease))
	if err != nil {
		return store.Latch{}, err
	}
	return decodeSameLatch(l, kv)
}

// stillCounting holds while this very latch is there, above zero and not failed.
func (s *Store) stillCounting(l store.Latch) []clientv3.Cmp {
	key := s.keys.latch(l.Name)
	return []clientv3.Cmp{
		clientv3.Compare(clientv3.LeaseValue(key), "=", int64(l.ID)),
		clientv3.Compare(clientv3.Version(key), "<", int64(l.Count)+1),
		createdAt(s.keys.failed(l.ID), 0),
	}
}

func decodeSameLatch(l store.Latch, kv *mvccpb.KeyValue) (store.Latch, error) {
	if kv == nil || kv.Lease != int64(l.ID) {
		return store.Latch{}, store.ErrNoLatch
	}
	return decodeLatch(l.Name, kv)
}

// DeleteLatch implements [store.Latches].
func (s *Store) DeleteLatch(ctx context.Context, l store.Latch) error {
	return s.revoke(ctx, clientv3.LeaseID(l.ID))
}
