package etcdstore_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/internal/testenv/secureetcd"
	"github.com/coco/coco/sdk/store"
)

// underRole returns a cluster whose own client is root's, and a client that has a role for the prefix.
func underRole(t *testing.T, user string) (*cluster, *clientv3.Client) {
	server := secureetcd.Start(t, etcdstore.DefaultPrefix)
	return clusterOf(t, &etcdtest.Server{Client: server.Connect(t, secureetcd.Root)}), server.Connect(t, user)
}

// claimsByCarrier counts the claims on each etcd lease.
func (c *cluster) claimsByCarrier() map[int64]int {
	c.Helper()
	counts := map[int64]int{}
	for _, kv := range c.do(clientv3.OpGet(defaultRoot+"queue/", clientv3.WithPrefix())).Get().Kvs {
		counts[kv.Lease]++
	}
	return counts
}

func (c *cluster) lists(l store.Lease, want int) {
	c.Helper()
	listed, err := l.Claims(c.ctx)
	c.require(err == nil && len(listed) == want, "the lease lists %d claims (%v), want %d", len(listed), err, want)
}

// checkedKeys adds up the keys that etcd compares a user's puts with, before it applies them.
type checkedKeys struct {
	root *clientv3.Client

	oneAtATime sync.Mutex
	puts, keys int
}

func (k *checkedKeys) count(ctx context.Context, ops []*pb.RequestOp, sizes map[int64]int) {
	for _, op := range ops {
		k.count(ctx, op.GetRequestTxn().GetSuccess(), sizes)
		if put := op.GetRequestPut(); put != nil {
			if _, known := sizes[put.Lease]; !known {
				if life, err := k.root.TimeToLive(ctx, clientv3.LeaseID(put.Lease), clientv3.WithAttachedKeys()); err == nil {
					sizes[put.Lease] = len(life.Keys)
				}
			}
			k.puts, k.keys = k.puts+1, k.keys+sizes[put.Lease]
		}
	}
}

func TestUnderARoleAPutIsCheckedAgainstFewKeysHoweverManyTheClientHas(t *testing.T) {
	t.Parallel()
	const claims = 3000
	c := startCluster(t)
	checked := &checkedKeys{root: c.Client}
	client := c.interceptedClient(func(request any, send func() error) error {
		if txn, ok := request.(*pb.TxnRequest); ok {
			checked.oneAtATime.Lock()
			defer checked.oneAtATime.Unlock()
			checked.count(c.ctx, txn.Success, map[int64]int{})
		}
		return send()
	})
	client.Username = "service"
	s := c.electing(client)
	l := c.lease(s, store.Owner{})
	c.placeMany(l, claims, "")
	s.elect()
	c.ok(l.Renew(c.ctx))
	c.lists(l, claims)
	c.require(checked.puts >= 2*claims && checked.keys < 64*checked.puts, "%d puts were checked against %d keys", checked.puts, checked.keys)
}

func TestWithoutAuthAClientKeepsToOneEtcdLease(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.placeMany(c.lease(c.storeOn(c.Client), store.Owner{}), 1000, "")
	c.require(len(c.claimsByCarrier()) == 1, "the claims are on %v", c.claimsByCarrier())
}

func TestExtraCarriersAreRenewedMovedAndGivenBack(t *testing.T) {
	t.Parallel()
	for name, user := range map[string]string{"a password": secureetcd.Writer, "a certificate": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, client := underRole(t, user)
			s := c.electing(client)
			l := c.lease(s, store.Owner{})
			claims := c.placeMany(l, 1200, "")
			before := c.claimsByCarrier()
			c.require(len(before) >= 10, "the claims are on %v", before)

			left := func(id int64) int64 {
				life, err := c.Client.TimeToLive(c.ctx, clientv3.LeaseID(id))
				c.ok(err)
				return life.TTL - life.GrantedTTL
			}
			time.Sleep(3 * time.Second)
			began := time.Now()
			c.ok(l.Renew(c.ctx))
			for id := range before {
				c.require(float64(-left(id)) <= time.Since(began).Seconds()+1, "the etcd lease %x was not renewed", id)
			}

			s.elect()
			c.ok(l.Renew(c.ctx))
			c.lists(l, len(claims))
			for id := range c.claimsByCarrier() {
				c.require(before[id] == 0, "the etcd lease %x of the earlier term still has claims", id)
			}

			kept := claims[len(claims)-1]
			(&batcher{cluster: c}).together(removals(c.ctx, l, claims[:len(claims)-1]))
			c.eventually("the idle etcd leases have gone", func() bool {
				c.ok(l.Renew(c.ctx))
				return c.etcdLeases() <= 3
			})
			c.ok(l.Remove(c.ctx, kept))
			c.ok(l.Close(c.ctx, store.Clean))
			c.require(c.etcdLeases() == 0, "%d etcd leases are left", c.etcdLeases())
		})
	}
}

func removals(ctx context.Context, l store.Lease, claims []store.Claim) (all []func() error) {
	for _, claim := range claims {
		all = append(all, func() error { return l.Remove(ctx, claim) })
	}
	return all
}

func TestAnExtraCarrierTakesOnlyItsOwnClaimsAlong(t *testing.T) {
	t.Parallel()
	c, client := underRole(t, secureetcd.Writer)
	l := c.lease(c.storeOn(client), store.Owner{})
	left := len(c.placeMany(l, 500, ""))
	for id, claims := range c.claimsByCarrier() {
		if id != int64(l.ID()) {
			c.revoke(store.LeaseID(id))
			left -= claims
		}
	}
	later := plainClaim(l, 1000)
	c.ok(errors.Join(place(c.ctx, l, &later), l.Renew(c.ctx)))
	c.lists(l, left+1)
}

func TestALeaseThatHasEndedTakesNoClaimOnAnExtraCarrier(t *testing.T) {
	t.Parallel()
	c, client := underRole(t, secureetcd.Writer)
	l := c.lease(c.storeOn(client), store.Owner{})
	c.placeMany(l, 500, "")
	c.revoke(l.ID())
	later := plainClaim(l, 1000)
	c.is(place(c.ctx, l, &later), store.ErrNoLease)
	c.is(l.Renew(c.ctx), store.ErrNoLease)
	c.ok(l.Close(c.ctx, store.Lost))
	c.require(len(c.claimsByCarrier()) == 0, "claims are left on %v", c.claimsByCarrier())
}

// The renewal promises a whole ttl from its own start, and did not know of the carrier.
func TestACarrierWhoseGrantARenewalOvertookIsRenewedBeforeItTakesAClaim(t *testing.T) {
	t.Parallel()
	const delay = 1500 * time.Millisecond
	c := startCluster(t)
	var armed atomic.Bool
	granted, answer := make(chan struct{}), make(chan struct{})
	client := c.interceptedClient(func(request any, send func() error) error {
		if _, grants := request.(*pb.LeaseGrantRequest); grants && armed.Swap(false) {
			defer func() { close(granted); <-answer }()
		}
		return send()
	})
	client.Username = "service"
	l := c.lease(c.storeOn(client), store.Owner{})
	c.placeMany(l, 64, "")
	armed.Store(true)
	claim, placed := plainClaim(l, 1000), make(chan error)
	go func() { placed <- place(c.ctx, l, &claim) }()
	<-granted
	time.Sleep(delay)
	promised := time.Now().Add(longLease)
	c.ok(l.Renew(c.ctx))
	close(answer)
	c.ok(<-placed)

	life, err := c.Client.TimeToLive(c.ctx, clientv3.LeaseID(c.do(clientv3.OpGet(claim.Key)).Get().Kvs[0].Lease))
	c.ok(err)
	early := promised.Sub(time.Now().Add(time.Duration(life.TTL) * time.Second))
	c.require(early <= 0, "the claim's etcd lease ends %v before the renewal said", early)
}
