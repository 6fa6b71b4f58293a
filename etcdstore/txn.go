package etcdstore

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// defaultMaxOps is etcd's default for --max-txn-ops, and minOps what the store cannot do without.
	defaultMaxOps = 128
	minOps        = 4
	// maxTxnKeyBytes keeps a request well under etcd's 1.5 MiB, though a key appears in it four times.
	maxTxnKeyBytes = 256 << 10
	// txnPace is about how long etcd works on a full transaction.
	txnPace = time.Millisecond
	// fanOut is how many requests one step has in flight, if it needs many.
	fanOut = 16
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

// eachAtOnce calls do for 0 to n-1, fanOut at a time, and stops at the first error.
func eachAtOnce(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	if n == 1 {
		return do(ctx, 0)
	}
	calls, callCtx := errgroup.WithContext(ctx)
	calls.SetLimit(fanOut)
	for i := range n {
		calls.Go(func() error {
			if err := callCtx.Err(); err != nil {
				return err
			}
			return do(callCtx, i)
		})
	}
	return calls.Wait()
}

// inChunks calls do, concurrently, on parts keys[from:to] that each fit a transaction.
func (s *Store) inChunks(ctx context.Context, keys []string, do func(ctx context.Context, from, to int) error) error {
	borders := []int{0}
	for to, most := 0, int(s.maxOps.Load()); to < len(keys); borders = append(borders, to) {
		for from, size := to, 0; to < len(keys) && to-from < most && size < maxTxnKeyBytes; to++ {
			size += len(keys[to])
		}
	}
	return eachAtOnce(ctx, len(borders)-1, func(ctx context.Context, i int) error {
		start, end := borders[i], borders[i+1]
		if err := do(ctx, start, end); !s.shrinkAfter(err, end-start) {
			return err
		}
		return s.inChunks(ctx, keys[start:end], func(ctx context.Context, from, to int) error { return do(ctx, start+from, start+to) })
	})
}

// getAll reads each key, linearizably. An absent key's entry is nil.
func (s *Store) getAll(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	kvs := make([]*mvccpb.KeyValue, len(keys))
	err := s.inChunks(ctx, keys, func(ctx context.Context, from, to int) error {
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
		return s.client.Grant(ctx, wholeSeconds(ttl))
	})
	return resp, s.explain(err)
}

// revoke takes a lease that has already ended for a success.
func (s *Store) revoke(ctx context.Context, leases ...clientv3.LeaseID) error {
	return s.explain(eachAtOnce(ctx, len(leases), func(ctx context.Context, i int) error {
		_, err := hedged(ctx, s, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
			return s.client.Revoke(ctx, leases[i])
		})
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil
		}
		return err
	}))
}
