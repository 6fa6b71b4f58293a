package etcdstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func (c *cluster) fence(h *sdk.Hold) clientv3.Cmp {
	c.Helper()
	guard, err := etcdstore.Fence(h)
	c.ok(err)
	return guard
}

func (c *cluster) commits(guard clientv3.Cmp) bool {
	c.Helper()
	return c.do(clientv3.OpTxn([]clientv3.Cmp{guard}, []clientv3.Op{clientv3.OpPut("/data", "")}, nil)).Txn().Succeeded
}

// cannotFence also checks that a caller who ignores the error writes nothing.
func (c *cluster) cannotFence(h *sdk.Hold, want error) {
	c.Helper()
	guard, err := etcdstore.Fence(h)
	c.is(err, want)
	c.require(!c.commits(guard), "the comparison of a failed Fence let a write through")
}

func TestFenceShutsOutAFormerHolder(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	for name, end := range map[string]func(*cluster, *sdk.Hold, store.Claim){
		"released": func(c *cluster, h *sdk.Hold, _ store.Claim) { c.ok(h.Release()) },
		"revoked":  func(c *cluster, _ *sdk.Hold, claim store.Claim) { c.revoke(claim.Lease) },
		"deleted":  func(c *cluster, _ *sdk.Hold, claim store.Claim) { c.do(clientv3.OpDelete(claim.Key)) },
		"evicted": func(c *cluster, _ *sdk.Hold, claim store.Claim) {
			c.ok(c.storeOn(c.Client).Evict(c.ctx, claim, "stuck", true))
		},
	} {
		c.sub(name, func(c *cluster) {
			h := c.take(c.pod().Lock(name))
			guard, next := c.fence(h), c.line(c.pod(), name)
			c.require(c.commits(guard), "the holder's write was refused")
			end(c, h, c.claims(name)[0])
			nextGuard := c.fence(c.granted(next))
			c.require(!c.commits(guard), "a write committed after the next holder had entered")
			c.require(c.commits(nextGuard), "the next holder's write was refused")
		})
	}
}

func TestFenceTellsHoldsThatShareAKeyApart(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	lock := c.pod().Lock("job")
	first := c.take(lock)
	guard, key := c.fence(first), c.claims("job")[0].Key
	c.ok(first.Release())
	c.take(lock)
	c.require(c.claims("job")[0].Key == key, "the key was not reused")
	c.require(!c.commits(guard), "an earlier hold's write committed under a later hold")
}

func TestFenceFollowsEachKindOfHold(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	pod := c.pod()
	fencedUntilRelease := func(c *cluster, fenced, released *sdk.Hold) {
		guard := c.fence(fenced)
		c.require(c.commits(guard), "the holder's write was refused")
		c.ok(released.Release())
		c.require(!c.commits(guard), "a write committed after the release")
		c.cannotFence(fenced, sdk.ErrReleased)
	}
	c.sub("a permit", func(c *cluster) {
		c.held(pod.Semaphore("pool", 2).Acquire(c.ctx))
		h := c.held(pod.Semaphore("pool", 2).Acquire(c.ctx))
		fencedUntilRelease(c, h, h)
	})
	c.sub("a nest", func(c *cluster) {
		outer := c.take(pod.Lock("nest"))
		inner := c.held(pod.Lock("nest").Acquire(outer.Context()))
		c.ok(outer.Release())
		fencedUntilRelease(c, inner, inner)
	})
	c.sub("a name of a multi-lock", func(c *cluster) {
		all := c.take(pod.MultiLock([]string{"a", "b"}))
		c.cannotFence(all, sdk.ErrInvalidArgument)
		a, _ := pod.Lock("a").HoldFrom(all.Context())
		b, _ := pod.Lock("b").HoldFrom(all.Context())
		c.do(clientv3.OpDelete(c.claims("a")[0].Key))
		c.require(!c.commits(c.fence(a)) && c.commits(c.fence(b)), "the names do not have a fence each")
	})
	c.sub("a lost hold", func(c *cluster) {
		h := c.take(pod.Lock("lost", sdk.WithMaxHold(time.Millisecond)))
		<-h.Context().Done()
		c.cannotFence(h, sdk.ErrLost)
	})
	c.sub("no hold", func(c *cluster) { c.cannotFence(nil, sdk.ErrInvalidArgument) })
	c.sub("a hold on another store", func(c *cluster) {
		other := c.podOn(memstore.New(memstore.WithLogger(slog.New(slog.DiscardHandler))))
		c.cannotFence(c.take(other.Lock(defaultRoot+"queue/lock/job")), sdk.ErrInvalidArgument)
	})
}

// Each holder leaves a writer running. Releases are slow, so a successor that did not wait for
// one would be overtaken by that writer.
func TestAFencedWriteInFlightNeverLandsAfterTheNextHolderEntered(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	slow := c.txnHook(func(*pb.TxnRequest) { time.Sleep(10 * time.Millisecond) })
	var running sync.WaitGroup
	straggle := func(guard clientv3.Cmp, token string) {
		for {
			resp, err := c.Client.Txn(c.ctx).If(guard).Then(clientv3.OpGet("/entered"), clientv3.OpPut("/data", token)).Commit()
			if err != nil {
				t.Error(err)
			}
			if err != nil || !resp.Succeeded {
				return
			}
			if entered := string(resp.Responses[0].GetResponseRange().Kvs[0].Value); entered != token {
				t.Errorf("holder %s wrote after holder %s had entered", token, entered)
			}
		}
	}
	for range 2 {
		lock := c.podOn(c.storeOn(slow), sdk.WithWait(sdk.Forever)).Lock("job")
		work := func(ctx context.Context) error {
			h, _ := lock.HoldFrom(ctx)
			token := strconv.FormatInt(h.Token(), 10)
			guard, fenceErr := etcdstore.Fence(h)
			resp, err := c.Client.Txn(ctx).If(guard).Then(clientv3.OpPut("/entered", token)).Commit()
			if err != nil || !resp.Succeeded {
				return errors.Join(fmt.Errorf("holder %s could not write", token), fenceErr, err)
			}
			running.Go(func() { straggle(guard, token) })
			return nil
		}
		for range 3 {
			running.Go(func() {
				for range 5 {
					if err := lock.Do(c.ctx, work); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	running.Wait()
}

func TestAHolderHearsOfARevokedLeaseWithoutARenewal(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	h := c.take(c.pod().Lock("job"))
	c.revoke(c.claims("job")[0].Lease)
	c.eventually("the holder is told", func() bool { return h.Context().Err() != nil })
	c.is(context.Cause(h.Context()), sdk.ErrLost)
}
