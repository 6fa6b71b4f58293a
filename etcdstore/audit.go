package etcdstore

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// Claims confirms the claims that are known here by comparing them, which moves no values, and
// reads only the rest: keys that etcd lists on the lease, and claims whose comparison failed.
func (l *lease) Claims(ctx context.Context) ([]store.Claim, error) {
	s := l.store
	known, keys := l.knownClaims()
	toRead, err := l.attachedKeys(ctx)
	if err != nil {
		return nil, err
	}
	claims := make([]store.Claim, 0, len(known))
	var mu sync.Mutex
	err = s.etcd.InChunks(ctx, keys, func(ctx context.Context, from, to int) error {
		owned := make([]clientv3.Cmp, 0, to-from)
		for _, c := range known[from:to] {
			owned = append(owned, conn.CreatedAt(c.Key, schema.RevisionOf(c.Token)))
		}
		// Without a read in it, a transaction may be answered from a stale member.
		resp, err := s.etcd.Txn(ctx, owned, []clientv3.Op{clientv3.OpGet(l.marker(), clientv3.WithCountOnly())})
		if err != nil && !conn.OverQuota(err) {
			return err
		}
		confirmed := err == nil && resp.Succeeded
		mu.Lock()
		defer mu.Unlock()
		for _, c := range known[from:to] {
			if toRead[c.Key] = !confirmed; confirmed {
				claims = append(claims, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, s.etcd.WrapError(err)
	}

	keys = keys[:0]
	for key, needed := range toRead {
		if needed {
			keys = append(keys, key)
		}
	}
	kvs, err := s.etcd.GetAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	// The marker comes last: if it is there, no claim before it was missing for want of the lease.
	if marker, err := s.etcd.GetAll(ctx, l.marker()); err != nil {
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

func (l *lease) knownClaims() (claims []store.Claim, keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	claims, keys = make([]store.Claim, 0, len(l.slots.byClaim)), make([]string, 0, len(l.slots.byClaim))
	for id, own := range l.slots.byClaim {
		if own.token != 0 {
			claims = append(claims, store.Claim{Resource: own.pool.resource, Lease: l.ID(), ID: id, Key: own.key, Token: own.token})
			keys = append(keys, own.key)
		}
	}
	return claims, keys
}

// attachedKeys returns the queue keys that etcd has on the live carriers. One that has gone has none.
func (l *lease) attachedKeys(ctx context.Context) (map[string]bool, error) {
	l.mu.Lock()
	ids := append(l.carriers.extraIDs(), l.carriers.first.id)
	l.mu.Unlock()
	queues := string(l.store.keys) + schema.QueueDir
	var mu sync.Mutex
	keys := map[string]bool{}
	err := conn.EachAtOnce(ctx, len(ids), func(ctx context.Context, i int) error {
		resp, err := l.store.etcd.TimeToLive(ctx, ids[i], clientv3.WithAttachedKeys())
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, attached := range resp.Keys {
			// If only the client's KV is wrapped in a namespace, the namespace comes first here.
			key := string(attached)
			if start := strings.LastIndex(key, queues); start >= 0 {
				keys[key[start:]] = true
			}
		}
		return nil
	})
	return keys, l.store.etcd.WrapError(err)
}
