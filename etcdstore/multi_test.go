package etcdstore_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/coco/coco/sdk/store"
)

func TestAMultiLockWhoseReplyNeverComesIsNotTurnedAwayByItsOwnClaims(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var silence atomic.Bool
	over := make(chan struct{})
	defer close(over)
	pod := c.podOn(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		err := send()
		if txn, isTxn := request.(*pb.TxnRequest); isTxn && len(txn.Compare) > 0 && silence.Swap(false) {
			<-over
		}
		return err
	})))
	c.ok(pod.Lock("a").Do(c.ctx, nothing))

	silence.Store(true)
	c.take(pod.MultiLock([]string{"a", "b", "c"}))
	for _, name := range []string{"a", "b", "c"} {
		c.require(len(c.claims(name)) == 1, "%s has the claims %+v", name, c.claims(name))
	}
}

func TestRemovalsThatNeedFurtherRequestsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	names := numbered("a", 5)
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	// Each read of why a claim is missing is held up until those of all the claims have begun.
	var revoked atomic.Bool
	var reads atomic.Int64
	allBegun := make(chan struct{})
	letThrough := sync.OnceFunc(func() { close(allBegun) })
	l := c.lease(c.storeOn(c.txnHook(func(txn *pb.TxnRequest) {
		if revoked.Load() && len(txn.Compare) == 0 && len(txn.Success) == 2 {
			if reads.Add(1) >= int64(len(names)) {
				letThrough()
			}
			select {
			case <-allBegun:
			case <-ctx.Done():
			}
		}
	})), store.Owner{})
	claims := make([]store.Claim, len(names))
	for i, name := range names {
		claims[i] = store.Claim{Resource: lockNamed(name), Lease: l.ID(), ID: store.ClaimID(i + 1), Weight: 1, Limit: 1}
		placed, err := l.Enqueue(ctx, claims[i], store.EnqueueOptions{})
		c.ok(err)
		claims[i].Key, claims[i].Token = placed.Key, placed.Token
	}
	c.revoke(l.ID())
	revoked.Store(true)

	writer, _ := l.(store.MultiWriter)
	for _, err := range writer.RemoveAll(ctx, claims) {
		c.is(err, store.ErrNoLease)
	}
	c.require(reads.Load() >= int64(len(names)), "only %d reads were held up", reads.Load())
}
