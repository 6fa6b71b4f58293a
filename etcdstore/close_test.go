package etcdstore_test

import (
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/coco/coco/sdk/store"
)

func TestACleanCloseDeletesItsKeysAndThenRevokesAllAtOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var deleted, early atomic.Bool
	var first atomic.Int64
	both := make(chan struct{})
	meet := sync.OnceFunc(func() { close(both) })
	l := c.lease(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		switch request := request.(type) {
		case *pb.TxnRequest:
			if ops := request.GetSuccess(); len(ops) > 0 && ops[0].GetRequestDeleteRange() != nil {
				defer deleted.Store(true)
			}
		case *pb.LeaseRevokeRequest:
			if !deleted.Load() {
				early.Store(true)
			}
			// Neither revoke goes out until the other has been asked for.
			if first.CompareAndSwap(0, request.GetID()); first.Load() != request.GetID() {
				meet()
			}
			select {
			case <-both:
			case <-c.ctx.Done():
			}
		}
		return send()
	})), store.Owner{})
	c.ok(l.Close(c.ctx, store.Clean))
	c.require(!early.Load(), "a revoke came before the marker and the record were deleted, and might have shown a loss")
	c.require(c.etcdLeases() == 0, "%d leases are left", c.etcdLeases())
}
