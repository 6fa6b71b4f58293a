package etcdstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk/store"
)

// batcher is a lease on a slow connection, so that its writes gather.
type batcher struct {
	*cluster
	store.Lease
	store  *etcdstore.Store
	lastID store.ClaimID
	// oddWasShared says that a write on the lock "odd" has been sent along with one on a mate.
	oddWasShared atomic.Bool
	// largest is the most operations that a transaction has had.
	largest atomic.Int64
}

func newBatcher(c *cluster) *batcher {
	b := &batcher{cluster: c}
	b.store = c.storeOn(c.txnHook(func(txn *pb.TxnRequest) {
		guards := func(name string) bool {
			return slices.ContainsFunc(txn.Compare, func(cmp *pb.Compare) bool { return bytes.Contains(cmp.Key, []byte("/lock/"+name)) })
		}
		if guards("odd") && guards("mate") {
			b.oddWasShared.Store(true)
		}
		if size := int64(len(txn.Success)); size > b.largest.Load() {
			b.largest.Store(size)
		}
		time.Sleep(5 * time.Millisecond)
	}), etcdstore.WithPrefix(c.Name()))
	b.Lease = c.lease(b.store, store.Owner{})
	return b
}

func (b *batcher) claim(name string) store.Claim {
	b.lastID++
	return store.Claim{Resource: lockNamed(name), Lease: b.ID(), ID: b.lastID, Weight: 1, Limit: 1}
}

func (b *batcher) enqueue(c *store.Claim, opts store.EnqueueOptions) error {
	placed, err := b.Enqueue(b.ctx, *c, opts)
	c.Key, c.Token = placed.Key, placed.Token
	return err
}

func (b *batcher) queued(name string) store.Claim {
	b.Helper()
	c := b.claim(name)
	b.ok(b.enqueue(&c, store.EnqueueOptions{}))
	return c
}

// listed reports whether etcd has this very claim.
func (b *batcher) listed(c store.Claim) bool {
	b.Helper()
	q, err := b.store.Queue(b.ctx, c.Resource)
	b.ok(err)
	return slices.ContainsFunc(q.Claims, func(found store.Claim) bool { return found.Ref() == c.Ref() && found.Token == c.Token })
}

// together starts the writes side by side, and checks that each returns nil.
func (b *batcher) together(writes []func() error) {
	b.Helper()
	errs := make([]error, len(writes))
	var running sync.WaitGroup
	for i, write := range writes {
		running.Go(func() { errs[i] = write() })
	}
	running.Wait()
	b.ok(errors.Join(errs...))
}

// amongMates sends an odd write amid puts and deletes, and checks that those are carried out. The
// scheduler decides which writes share a transaction, so it goes on until the odd one has shared.
func (b *batcher) amongMates(prepare func() (odd func() error)) {
	b.eventually("the odd write shares a transaction", func() bool {
		var writes []func() error
		put, deleted := make([]store.Claim, 4), make([]store.Claim, 4)
		for i := range put {
			put[i], deleted[i] = b.claim(fmt.Sprint("mate", i%2)), b.queued(fmt.Sprint("mate", i))
			writes = append(writes,
				func() error { return b.enqueue(&put[i], store.EnqueueOptions{}) },
				func() error { return b.Remove(b.ctx, deleted[i]) })
		}
		b.together(slices.Insert(writes, len(writes)/2, prepare()))
		for i := range put {
			b.require(b.listed(put[i]) && !b.listed(deleted[i]), "a write was acknowledged and not carried out")
		}
		return b.oddWasShared.Load()
	})
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func TestOneBadWriteDoesNotFailItsBatchMates(t *testing.T) {
	t.Parallel()
	const maxRequest = 32 << 10
	c := startCluster(t, func(config *embed.Config) { config.MaxRequestBytes = maxRequest })
	for name, prepare := range map[string]func(*batcher) func() error{
		"a release of a claim that is gone": func(b *batcher) func() error {
			odd := b.queued("odd")
			b.do(clientv3.OpDelete(odd.Key))
			return func() error {
				err := b.Remove(b.ctx, odd)
				return unless(errors.Is(err, store.ErrNoClaim), "got %v, want ErrNoClaim", err)
			}
		},
		"a claim that is too large": func(b *batcher) func() error {
			odd := b.claim("odd")
			odd.Value = strings.Repeat("v", maxRequest)
			return func() error {
				err := b.enqueue(&odd, store.EnqueueOptions{})
				return unless(errors.Is(err, store.ErrRefused), "got %v, want ErrRefused", err)
			}
		},
		"a claim whose key is taken": func(b *batcher) func() error {
			old := b.queued(fmt.Sprint("odd", b.lastID))
			b.ok(b.Remove(b.ctx, old))
			b.do(clientv3.OpPut(old.Key, "foreign"))
			odd := b.claim(old.Resource.Name)
			return func() error {
				placed, err := b.Enqueue(b.ctx, odd, store.EnqueueOptions{})
				return unless(err == nil && placed.Key != old.Key && !placed.First, "got %+v (%v), want a place behind the foreign key", placed, err)
			}
		},
		"a claim that is sent again": func(b *batcher) func() error {
			odd := b.queued("odd")
			return func() error {
				placed, err := b.Enqueue(b.ctx, odd, store.EnqueueOptions{})
				return unless(err == nil && placed.Token == odd.Token, "got %+v (%v), want the token %d", placed, err, odd.Token)
			}
		},
		"an attempt on a held lock": func(b *batcher) func() error {
			b.queued("odd")
			odd := b.claim("odd")
			return func() error {
				err := b.enqueue(&odd, store.EnqueueOptions{IfEmpty: true})
				return unless(err == nil && odd.Token == 0, "got the token %d (%v), want none", odd.Token, err)
			}
		},
	} {
		c.sub(name, func(c *cluster) {
			b := newBatcher(c)
			b.amongMates(func() func() error { return prepare(b) })
		})
	}
}

func TestAFullDatabaseFailsAPutAndNotTheReleasesBesideIt(t *testing.T) {
	t.Parallel()
	b := newBatcher(startCluster(t))
	alarm := func(action pb.AlarmRequest_AlarmAction) {
		_, err := pb.NewMaintenanceClient(b.Client.ActiveConnection()).Alarm(b.ctx,
			&pb.AlarmRequest{Action: action, MemberID: b.everyKey().Header.MemberId, Alarm: pb.AlarmType_NOSPACE})
		b.ok(err)
	}
	b.eventually("the put shares a transaction", func() bool {
		var writes []func() error
		mates := make([]store.Claim, 8)
		for i := range mates {
			mates[i] = b.queued("mate")
			writes = append(writes, func() error { return b.Remove(b.ctx, mates[i]) })
		}
		odd := b.claim("odd")
		alarm(pb.AlarmRequest_ACTIVATE)
		b.together(slices.Insert(writes, len(writes)/2, func() error {
			err := b.enqueue(&odd, store.EnqueueOptions{})
			return unless(errors.Is(err, store.ErrRefused) && strings.Contains(err.Error(), "quota"), "got %v, want a refusal that names the quota", err)
		}))
		alarm(pb.AlarmRequest_DEACTIVATE)
		b.require(!slices.ContainsFunc(mates, b.listed), "a released claim is still there")
		return b.oddWasShared.Load()
	})
}

func TestBatchesFitTheServerAndGiveEachClaimItsOwnToken(t *testing.T) {
	t.Parallel()
	for _, maxOps := range []uint{4, 16, 128} {
		t.Run(fmt.Sprint(maxOps, " operations"), func(t *testing.T) {
			b := newBatcher(startCluster(t, func(config *embed.Config) { config.MaxTxnOps = maxOps }))
			b.eventually("a transaction is nearly full", func() bool {
				claims := make([]store.Claim, 2*maxOps+10)
				var puts, deletes []func() error
				for i := range claims {
					claims[i] = b.claim(fmt.Sprint("job", i%3))
					puts = append(puts, func() error { return b.enqueue(&claims[i], store.EnqueueOptions{Peek: i%2 == 0}) })
					deletes = append(deletes, func() error { return b.Remove(b.ctx, claims[i]) })
				}
				b.together(puts)
				inEtcd := map[store.Resource]map[int64]store.ClaimID{}
				for _, c := range claims[:3] {
					q, err := b.store.Queue(b.ctx, c.Resource)
					b.ok(err)
					inEtcd[c.Resource] = map[int64]store.ClaimID{}
					for _, found := range q.Claims {
						inEtcd[c.Resource][found.Token] = found.ID
					}
				}
				for _, c := range claims {
					b.require(inEtcd[c.Resource][c.Token] == c.ID, "claim %d was told the token %d, which is not its own", c.ID, c.Token)
				}
				onLease, err := b.Claims(b.ctx)
				b.require(err == nil && len(onLease) == len(claims), "the lease lists %d claims (%v), want %d", len(onLease), err, len(claims))
				b.together(deletes)
				return b.largest.Load() >= int64(maxOps)*3/4
			})
		})
	}
}
