package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// LeaseLeft implements [store.Inspector]. etcd counts in whole seconds.
func (s *Store) LeaseLeft(ctx context.Context, id store.LeaseID) (time.Duration, error) {
	// A carrier that has gone since its marker was read may have been moved off.
	for {
		marker, err := s.getAll(ctx, s.keys.marker(id))
		if err != nil {
			return 0, err
		}
		if marker[0].GetLease() == 0 {
			return 0, store.ErrNoLease
		}
		life, err := s.timeToLive(ctx, clientv3.LeaseID(marker[0].Lease))
		if err != nil {
			return 0, s.explain(err)
		}
		if life.GrantedTTL > 0 {
			return time.Duration(max(life.TTL, 0)) * time.Second, nil
		}
	}
}

// LatchParts implements [store.Inspector].
func (s *Store) LatchParts(ctx context.Context, l store.Latch, limit int) ([]string, error) {
	if limit < 1 {
		return nil, nil // etcd takes a limit of zero for none.
	}
	folder := s.keys.parts(l.ID)
	response, err := s.get(ctx, folder, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(int64(limit)))
	if err != nil {
		return nil, s.explain(err)
	}
	var parts []string
	for _, kv := range response.Kvs {
		if part, ok := unescape(strings.TrimPrefix(string(kv.Key), folder)); ok {
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// Evict implements [store.Inspector]. It writes the notice that the claim's owner watches for.
func (s *Store) Evict(ctx context.Context, c store.Claim, reason string, force bool) error {
	if r, ok := s.keys.resourceOf(c.Key); !ok || r != c.Resource || revisionOf(c.Token) < 1 {
		return store.ErrNoClaim
	}
	if c.Unreadable && !force {
		return fmt.Errorf("%w: the claim cannot be read, so its owner cannot be asked; force removes it", store.ErrRefused)
	}
	var ops []clientv3.Op
	if force {
		ops = append(ops, clientv3.OpDelete(c.Key))
	}
	var keeper clientv3.LeaseID
	if !c.Unreadable {
		owners, err := s.Owners(ctx, []store.LeaseID{c.Lease})
		if err != nil {
			return err
		}
		grant, err := s.grant(ctx, lossMemory)
		if err != nil {
			return err
		}
		keeper = grant.ID
		ops = append(ops, clientv3.OpPut(s.keys.eviction(c.Ref()), encodeRecord(&evictionRecord{
			versioned: currentFormat,
			Lease:     c.Lease, Claim: c.ID, Kind: c.Resource.Kind, Name: c.Resource.Name, Token: c.Token,
			Owner: owners[c.Lease], Reason: reason, Forced: force, AtMS: time.Now().UnixMilli(),
		}), clientv3.WithLease(keeper)))
	}

	// A key is created once in a revision, so this tells the claim from later ones in its slot.
	response, err := s.client.Txn(ctx).If(createdAt(c.Key, revisionOf(c.Token))).Then(ops...).Commit()
	if err == nil && response.Succeeded {
		return nil
	}
	err = cmp.Or(s.explain(err), store.ErrNoClaim)
	// After any other error the notice may have been written, and must stay.
	if keeper != clientv3.NoLease && (errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrRefused)) {
		_ = s.revoke(ctx, keeper) // If this fails, an empty lease expires in a day.
	}
	return err
}
