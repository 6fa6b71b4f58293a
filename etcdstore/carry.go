package etcdstore

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// maxCarryBytes keeps a request under etcd's 1.5 MiB, and carryOverhead is a put's share beside its text.
	maxCarryBytes = 1 << 20
	carryOverhead = 48
)

// carry attaches those of the keys that are on a former carrier to this one. They keep their create
// revisions, and so their tokens and fences. A transaction that arrives late changes nothing.
func (l *lease) carry(ctx context.Context, to *carrier, keys ...string) error {
	s := l.store
	for len(keys) > 0 {
		width := s.carryWidth()
		some := keys[:min(len(keys), width*width)]
		var left []string
		err := l.insist(ctx, func(ctx context.Context) (err error) {
			left, err = s.carryOnce(ctx, to, some, width)
			return err
		})
		if err == nil {
			keys = slices.Concat(left, keys[len(some):])
		} else if !s.shrinkAfter(err, 2*width+2) {
			return l.explainVia(to, err)
		}
	}
	return nil
}

// readCarried reads keys, after it has carried them if a move is under way.
func (l *lease) readCarried(ctx context.Context, keys []string) ([]*mvccpb.KeyValue, error) {
	if to := l.carrier.Load(); to.former != nil {
		if err := l.carry(ctx, to, keys...); err != nil {
			return nil, err
		}
	}
	return l.store.getAll(ctx, keys...)
}

// carryWidth is how many groups a transaction can have, and how many puts each group.
//
// Nesting gets thousands of puts into one transaction. That matters under a role: before etcd
// applies a transaction, it checks each put against every key that its lease has already.
func (s *Store) carryWidth() int { return int(s.maxOps.Load()-2) / 2 }

// carryOnce returns the keys that changed meanwhile, or did not fit.
func (s *Store) carryOnce(ctx context.Context, to *carrier, keys []string, width int) (left []string, _ error) {
	kvs, err := s.getAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	kvs = slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		return !slices.Contains(to.former, clientv3.LeaseID(kv.GetLease()))
	})
	if len(kvs) == 0 {
		return nil, nil
	}
	var puts, groups []clientv3.Op
	for size := 0; len(puts) < len(kvs) && size < maxCarryBytes; {
		kv := kvs[len(puts)]
		unchanged := clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision)
		put := clientv3.OpPut(string(kv.Key), movedValue(kv), clientv3.WithLease(to.id))
		puts = append(puts, clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{put}, nil))
		size += 2*len(kv.Key) + len(kv.Value) + carryOverhead
	}
	for group := range slices.Chunk(puts, width) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	var resp *clientv3.TxnResponse
	if len(groups) == 1 {
		resp, err = s.txn(ctx, nil, groups)
	} else {
		// A hedge would be checked against all the keys that the first copy has moved.
		resp, err = s.client.Txn(ctx).Then(groups...).Commit()
	}
	if err != nil {
		return nil, err
	}
	for i, kv := range kvs {
		if i >= len(puts) || !resp.Responses[i/width].GetResponseTxn().Responses[i%width].GetResponseTxn().Succeeded {
			left = append(left, string(kv.Key))
		}
	}
	return left, nil
}
