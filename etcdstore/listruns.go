package etcdstore

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

var _ store.RunLister = (*Store)(nil)

// ListRuns implements [store.RunLister]. A cursor is the key at which the next page begins, less its folder.
func (s *Store) ListRuns(ctx context.Context, name, cursor string, limit int) (runs []store.Run, next string, err error) {
	folder := string(s.keys) + schema.RunDir
	if name != "" {
		folder = s.keys.Run(name, "")
	}
	page, err := s.etcd.Get(ctx, folder+cursor, clientv3.WithRange(clientv3.GetPrefixRangeEnd(folder)), clientv3.WithLimit(int64(max(limit, 1))))
	if err != nil {
		return nil, "", s.etcd.WrapError(err)
	}
	keeps, err := s.keepsOf(ctx, page.Kvs)
	if err != nil {
		return nil, "", err
	}
	for _, kv := range page.Kvs {
		name, run, ok := s.keys.RunOf(string(kv.Key))
		if !ok {
			continue // No call of Once would look at this key.
		}
		listed := store.Run{Name: name, Run: run, Unreadable: true}
		if record, err := schema.DecodeRun(kv); err == nil {
			listed = store.Run{Name: name, Run: run, Token: record.Token, At: time.UnixMilli(record.AtMS)}
			if keep := keeps[kv.Lease]; keep > 0 {
				listed.Expires = listed.At.Add(keep)
			}
		}
		runs = append(runs, listed)
	}
	if page.More {
		next = string(page.Kvs[len(page.Kvs)-1].Key[len(folder):]) + "\x00"
	}
	return runs, next, nil
}

// keepsOf returns the ttl that each record's etcd lease was granted with. The time that it has left would
// say less, because that starts afresh at each election.
func (s *Store) keepsOf(ctx context.Context, records []*mvccpb.KeyValue) (map[int64]time.Duration, error) {
	var leases []int64
	for _, kv := range records {
		if kv.Lease != 0 {
			leases = append(leases, kv.Lease)
		}
	}
	slices.Sort(leases)
	leases = slices.Compact(leases)
	granted := make([]int64, len(leases))
	err := conn.EachAtOnce(ctx, len(leases), func(ctx context.Context, i int) error {
		life, err := s.etcd.TimeToLive(ctx, clientv3.LeaseID(leases[i]))
		if err == nil {
			granted[i] = life.GrantedTTL
		}
		return err
	})
	keeps := make(map[int64]time.Duration, len(leases))
	for i, lease := range leases {
		keeps[lease] = time.Duration(granted[i]) * time.Second
	}
	return keeps, s.etcd.WrapError(err)
}

// ForgetRun implements [store.RunLister]. It leaves the record's etcd lease, which other runs may share.
func (s *Store) ForgetRun(ctx context.Context, name, run string) (bool, error) {
	resp, err := s.etcd.Client.Delete(ctx, s.keys.Run(name, run))
	return err == nil && resp.Deleted > 0, s.etcd.WrapError(err)
}
