package conn

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// readTimeout bounds the read of a caller that has no deadline.
const readTimeout = 5 * time.Second

// ReadWithTimeout is Read for a caller whose context has no deadline. Its error is wrapped.
func (c *Conn) ReadWithTimeout(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	resp, err := c.Read(ctx, key, opts...)
	return resp, c.WrapError(err)
}

// GetAll reads each key, linearizably. The entry of an absent key is nil. Its error is wrapped.
func (c *Conn) GetAll(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	kvs := make([]*mvccpb.KeyValue, len(keys))
	err := InChunks(ctx, c, keys, func(key string) int { return len(key) }, func(ctx context.Context, from, to int) error {
		if to-from > 1 {
			gets := make([]clientv3.Op, 0, to-from)
			for _, key := range keys[from:to] {
				gets = append(gets, clientv3.OpGet(key))
			}
			resp, err := c.Txn(ctx, nil, gets)
			for i, r := range (*pb.TxnResponse)(resp).GetResponses() {
				kvs[from+i] = OnlyKey(r.GetResponseRange())
			}
			if !OverQuota(err) {
				return err
			}
		}
		// A single key needs no transaction, and an etcd that is over its quota still answers plain reads.
		for i := from; i < to; i++ {
			resp, err := c.Read(ctx, keys[i])
			if err != nil {
				return err
			}
			kvs[i] = OnlyKey((*pb.RangeResponse)(resp))
		}
		return nil
	})
	return kvs, c.WrapError(err)
}

// OnlyKey returns what a read of one key found, or nil.
func OnlyKey(r *pb.RangeResponse) *mvccpb.KeyValue {
	if kvs := r.GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}
