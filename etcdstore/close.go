package etcdstore

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/sdk/store"
)

func (l *lease) Close(ctx context.Context, how store.Ending) error {
	l.tasks.stop()
	l.committer.writes.Close()
	l.store.spares.closeAll()
	l.etcd.Redial()

	// The marker must go no later than any claim. It is on the first carrier or, after an unfinished
	// move, perhaps on a retired one, so those are revoked before the extra ones.
	all := l.carriers.snapshot()
	revokeCarriers := func() error {
		return cmp.Or(l.etcd.Revoke(ctx, append(all.retired, all.first.id)...), l.etcd.Revoke(ctx, all.extra...))
	}
	switch how {
	case store.Lost:
		if all.needsMove {
			// Claims may be ahead of the marker, on a carrier whose revoke arrives first. If this delete
			// fails, the revokes still end the lease.
			_, _ = l.etcd.Txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(l.marker)})
		}
		return revokeCarriers()
	case store.Clean:
		// A client record without its marker looks like a loss, so one transaction deletes both.
		_, err := l.etcd.Txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(l.marker), clientv3.OpDelete(l.etcd.Keys.Client(l.id))})
		if conn.OverQuota(err) {
			return cmp.Or(l.etcd.Revoke(ctx, l.record), revokeCarriers())
		}
		if err != nil {
			return l.etcd.WrapError(err)
		}
		// With the marker and the record gone, the etcd leases may end in any order.
		return l.etcd.Revoke(ctx, slices.Concat(all.retired, all.extra, []clientv3.LeaseID{all.first.id, l.record})...)
	}
	return nil
}
