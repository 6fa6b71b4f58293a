package etcdstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// Claims lists the lease's claims for the SDK's audit, and reads as few values as it can. It confirms the claims
// that are known here by comparing their create revisions. It reads only those that this did not confirm, and any
// other keys that etcd has on the carriers.
func (l *lease) Claims(ctx context.Context) ([]store.Claim, error) {
	known := l.slots.placed()
	toRead, err := l.attachedKeys(ctx)
	if err != nil {
		return nil, err
	}
	confirmed := make([]bool, len(known))
	keySize := func(c store.Claim) int { return len(c.Key) }
	err = conn.InChunks(ctx, l.etcd, known, keySize, func(ctx context.Context, from, to int) error {
		guards := make([]clientv3.Cmp, 0, to-from)
		for _, c := range known[from:to] {
			guards = append(guards, conn.CreatedAt(c.Key, schema.RevisionOf(c.Token)))
		}
		// A transaction without a read in it may be answered by a member that is behind.
		resp, err := l.etcd.Txn(ctx, guards, []clientv3.Op{clientv3.OpGet(l.marker, clientv3.WithCountOnly())})
		if err != nil && !conn.OverQuota(err) {
			return err
		}
		for i := from; i < to; i++ {
			confirmed[i] = err == nil && resp.Succeeded
		}
		return nil
	})
	if err != nil {
		return nil, l.etcd.WrapError(err)
	}
	claims := known[:0]
	for i, c := range known {
		if confirmed[i] {
			claims = append(claims, c)
			delete(toRead, c.Key)
		} else {
			toRead[c.Key] = true
		}
	}

	kvs, err := l.etcd.GetAll(ctx, slices.Collect(maps.Keys(toRead))...)
	if err != nil {
		return nil, err
	}
	// The marker is read last. If it is still there, no claim was missing merely because the lease had ended.
	if marker, err := l.etcd.GetAll(ctx, l.marker); err != nil {
		return nil, err
	} else if marker[0] == nil {
		return nil, store.ErrNoLease
	}
	for _, kv := range kvs {
		if c, ours := l.decodeOwn(kv); ours {
			claims = append(claims, c)
		}
	}
	return claims, nil
}

// attachedKeys returns the keys in queues that etcd has on the live carriers. A carrier that has ended has none.
func (l *lease) attachedKeys(ctx context.Context) (map[string]bool, error) {
	all := l.carriers.snapshot()
	ids := slices.Concat(all.extra, []clientv3.LeaseID{all.first.id})
	queues := string(l.etcd.Keys) + schema.QueueDir
	var mu sync.Mutex
	keys := map[string]bool{}
	err := conn.EachAtOnce(ctx, len(ids), func(ctx context.Context, i int) error {
		resp, err := l.etcd.TimeToLive(ctx, ids[i], clientv3.WithAttachedKeys())
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, attached := range resp.Keys {
			// If the client's KV is wrapped in a namespace and its Lease is not, these keys begin with the namespace.
			key := string(attached)
			if start := strings.LastIndex(key, queues); start >= 0 {
				keys[key[start:]] = true
			}
		}
		return nil
	})
	return keys, l.etcd.WrapError(err)
}
