package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/etcdcluster"
	"github.com/coco/coco/internal/testenv/secureetcd"
	"github.com/coco/coco/sdk/store"
)

// deployEtcd gives the pods a role that covers Coco's prefix and their registers, and nothing else.
func deployEtcd(t *testing.T, members int) *deployment {
	c := startEtcd(t, members)
	testenv.Check(t, c.EnableAuth(t.Context(), etcdstore.DefaultPrefix, "register-"))
	st, err := etcdstore.New(c.Admin)
	testenv.Check(t, err)
	// onLeader runs a fault between two moments at which the cluster is whole.
	onLeader := func(name string, hit func(s strike, leader *etcdcluster.Member) error) fault {
		return fault{name, func(s strike) error {
			leader, err := c.Leader()
			if err == nil {
				err = hit(s, leader)
			}
			if err == nil {
				_, err = c.Leader()
			}
			return err
		}}
	}
	return &deployment{
		kind: "etcd", args: []string{secureetcd.Writer, secureetcd.Password}, servers: c.Endpoints(), store: st,
		revoke: func(ctx context.Context, id store.LeaseID) error {
			marker, err := c.Admin.Get(ctx, fmt.Sprintf("%s@/lease/%x", etcdstore.DefaultPrefix, int64(id)))
			if err != nil || marker.Count == 0 {
				return err
			}
			if _, err := c.Admin.Revoke(ctx, clientv3.LeaseID(marker.Kvs[0].Lease)); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
				return err
			}
			return nil
		},
		remove: func(ctx context.Context, claim store.Claim) error {
			// A key is reused, and the token says which of its claims is meant.
			same := clientv3.Compare(clientv3.CreateRevision(claim.Key), "=", claim.Token/1000)
			_, err := c.Admin.Txn(ctx).If(same).Then(clientv3.OpDelete(claim.Key)).Commit()
			return err
		},
		faults: []fault{
			// This election is over at once, so holds outlast it and their claims have to be moved.
			onLeader("leadership handed over", func(s strike, leader *etcdcluster.Member) error { return c.Depose(s.t.Context(), leader) }),
			onLeader("leader killed", func(s strike, leader *etcdcluster.Member) error { return restart(s.length, leader) }),
			onLeader("leader frozen", func(s strike, leader *etcdcluster.Member) error { return s.lasting(leader.Freeze()) }),
			onLeader("leader cut from its peers", func(s strike, leader *etcdcluster.Member) error { return s.lasting(leader.Isolate()) }),
			onLeader("quorum lost", func(s strike, leader *etcdcluster.Member) error {
				var followers []*etcdcluster.Member
				for _, m := range c.Members {
					if m != leader {
						followers = append(followers, m)
					}
				}
				return restart(s.length/2, followers...)
			}),
			onLeader("full restart", func(s strike, _ *etcdcluster.Member) error { return restart(s.length/4, c.Members...) }),
			onLeader("compaction", func(s strike, _ *etcdcluster.Member) (err error) {
				within(patience, func() bool {
					err = c.Compact(s.t.Context())
					return err == nil
				})
				return err
			}),
		},
	}
}

func restart(downtime time.Duration, members ...*etcdcluster.Member) (err error) {
	for _, m := range members {
		m.Kill()
	}
	time.Sleep(downtime)
	for _, m := range members {
		err = errors.Join(err, m.Start())
	}
	return err
}
