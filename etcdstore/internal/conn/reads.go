package conn

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

const (
	// maxLoneReads is how many reads may be in flight by themselves. Further ones share transactions.
	maxLoneReads = 16
	// readTimeout bounds a shared read, and the read of a caller that has no deadline.
	readTimeout = 5 * time.Second
)

// errReadAlone tells a reader to repeat its read by itself. etcd refused the transaction that it was in, perhaps
// because of another read.
var errReadAlone = errors.New("read it alone")

// read is one range that waits for a transaction.
type read struct {
	ctx context.Context
	op  clientv3.Op

	done chan struct{}
	resp *clientv3.GetResponse
	err  error
}

// Read is Get for a range at the present revision. When many are in flight, as when thousands of watches reopen at
// once, further ones share transactions.
func (c *Conn) Read(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if c.loneReads.Add(1) <= maxLoneReads {
		defer c.loneReads.Add(-1)
		return c.Get(ctx, key, opts...)
	}
	c.loneReads.Add(-1)
	r := &read{ctx: ctx, op: clientv3.OpGet(key, opts...), done: make(chan struct{})}
	c.sharedReads.Submit(r)
	select {
	case <-r.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if errors.Is(r.err, errReadAlone) {
		return c.Get(ctx, key, opts...)
	}
	return r.resp, r.err
}

// ReadWithTimeout is Read for a caller whose context has no deadline. Its error is wrapped.
func (c *Conn) ReadWithTimeout(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	resp, err := c.Read(ctx, key, opts...)
	return resp, c.WrapError(err)
}

func (c *Conn) sendReads(ctx context.Context, all []*read) (answered bool) {
	var wanted []*read
	var ops []clientv3.Op
	for _, r := range all {
		if r.ctx.Err() == nil {
			wanted, ops = append(wanted, r), append(ops, r.op)
		}
	}
	if len(wanted) == 0 {
		return false
	}
	// The transaction is cancelled once all its readers have given up.
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var left atomic.Int64
	for _, r := range wanted {
		defer context.AfterFunc(r.ctx, func() {
			if left.Add(1) == int64(len(wanted)) {
				cancel()
			}
		})()
	}

	resp, err := c.Txn(ctx, nil, ops)
	if c.ShrinkAfter(err, len(ops)) {
		c.sharedReads.Resubmit(wanted)
		return false
	}
	if err != nil && errors.Is(c.WrapError(err), store.ErrRefused) {
		err = errReadAlone
	}
	for i, r := range wanted {
		if r.err = err; err == nil {
			r.resp = (*clientv3.GetResponse)(resp.Responses[i].GetResponseRange())
			r.resp.Header = resp.Header
		}
		close(r.done)
	}
	return err == nil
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
