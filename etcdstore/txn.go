package etcdstore

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// defaultMaxOps is etcd's default for --max-txn-ops, and minOps what the store cannot do without.
	defaultMaxOps = 128
	minOps        = 4
	// maxTxnKeyBytes keeps a request well under etcd's 1.5 MiB, though a key appears in it four times.
	maxTxnKeyBytes = 256 << 10
)

// createdAt is true while key is the one that was created at revision; 0 means absent. It
// avoids clientv3.Compare, whose deep copy shows in the profile of every acquisition.
func createdAt(key string, revision int64) clientv3.Cmp {
	cmp := clientv3.CreateRevision(key)
	cmp.GetCompare().TargetUnion = &pb.Compare_CreateRevision{CreateRevision: revision}
	return cmp
}

// shrinkAfter reports whether err refused a transaction of this many operations for its size,
// and if so makes later ones smaller.
func (s *Store) shrinkAfter(err error, ops int) bool {
	if !errors.Is(err, rpctypes.ErrTooManyOps) || ops <= minOps {
		return false
	}
	smaller := int64(defaultMaxOps)
	for smaller >= int64(ops) {
		smaller /= 2
	}
	s.maxOps.Store(min(smaller, s.maxOps.Load()))
	return true
}

// inChunks calls do on consecutive parts keys[from:to] that each fit a transaction.
func (s *Store) inChunks(keys []string, do func(from, to int) error) error {
	for from := 0; from < len(keys); {
		to, size := from, 0
		for most := int(s.maxOps.Load()); to < len(keys) && to-from < most && size < maxTxnKeyBytes; to++ {
			size += len(keys[to])
		}
		if err := do(from, to); err == nil {
			from = to
		} else if !s.shrinkAfter(err, to-from) {
			return err
		}
	}
	return nil
}

// getAll reads each key, linearizably. An absent key's entry is nil.
func (s *Store) getAll(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	kvs := make([]*mvccpb.KeyValue, len(keys))
	err := s.inChunks(keys, func(from, to int) error {
		if to-from == 1 {
			return s.getEach(ctx, keys[from:to], kvs[from:to])
		}
		gets := make([]clientv3.Op, 0, to-from)
		for _, key := range keys[from:to] {
			gets = append(gets, clientv3.OpGet(key))
		}
		resp, err := s.txn(ctx, nil, gets)
		if overQuota(err) {
			return s.getEach(ctx, keys[from:to], kvs[from:to])
		}
		if err != nil {
			return err
		}
		for i, r := range resp.Responses {
			kvs[from+i] = onlyKey(r)
		}
		return nil
	})
	return kvs, s.explain(err)
}

// onlyKey returns what a read of one key found, or nil.
func onlyKey(r *pb.ResponseOp) *mvccpb.KeyValue {
	if kvs := r.GetResponseRange().GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

// grant starts an etcd lease of at least ttl.
func (s *Store) grant(ctx context.Context, ttl time.Duration) (*clientv3.LeaseGrantResponse, error) {
	resp, err := hedged(ctx, s, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	})
	return resp, s.explain(err)
}

// revoke takes a lease that has already ended for a success.
func (s *Store) revoke(ctx context.Context, leases ...clientv3.LeaseID) error {
	for _, id := range leases {
		_, err := hedged(ctx, s, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) { return s.client.Revoke(ctx, id) })
		if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return s.explain(err)
		}
	}
	return nil
}
