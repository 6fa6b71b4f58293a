package etcdstore

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/schema"
)

const (
	// maxCarried keys move in one transaction, and maxCarrying of those are in flight. More would
	// keep etcd's other clients waiting.
	maxCarried  = 512
	maxCarrying = 2
	// maxCarryBytes keeps a request under etcd's 1.5 MiB, and carryOverhead is a put's share beside its text.
	maxCarryBytes = 1 << 20
	carryOverhead = 48
)

// carry attaches those of the keys that are on a former carrier to a live one. They keep their create
// revisions, and so their tokens and fences. A transaction that arrives late changes nothing.
func (l *lease) carry(ctx context.Context, keys ...string) error {
	s := l.store
	for len(keys) > 0 {
		width := s.carryWidth()
		some := keys[:min(len(keys), width*width, maxCarried)]
		var left []string
		err := l.insist(ctx, func(ctx context.Context) (err error) {
			left, err = l.carryOnce(ctx, some, width)
			return err
		})
		if err == nil {
			keys = slices.Concat(left, keys[len(some):])
		} else if !s.etcd.ShrinkAfter(err, 2*width+2) {
			return err
		}
	}
	return nil
}

// carryWidth is how many groups a transaction can have, and how many puts each group.
//
// Nesting gets hundreds of puts into one transaction. That matters under a role: before etcd
// applies a transaction, it checks each put against every key that its lease has already.
func (s *Store) carryWidth() int { return (s.etcd.MaxOps() - 2) / 2 }

func (s *Store) carrySize() int { return min(s.carryWidth()*s.carryWidth(), maxCarried) }

// carryOnce returns the keys that changed meanwhile, or did not fit.
func (l *lease) carryOnce(ctx context.Context, keys []string, width int) (left []string, _ error) {
	kvs, err := l.store.etcd.GetAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	kvs = slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		// An earlier try, whose reply was lost, may have moved the key.
		l.noteCarrierLocked(kv, clientv3.LeaseID(kv.GetLease()))
		return !l.onFormerLocked(kv)
	})
	to := l.carriers.first
	l.mu.Unlock()
	if len(kvs) == 0 {
		return nil, nil
	}
	if keys[0] != l.marker() {
		if to, err = l.reserve(ctx, len(kvs)); err != nil {
			return nil, l.store.etcd.WrapError(err)
		}
		defer l.unreserve(to, len(kvs))
	}

	moved, err := l.attach(ctx, kvs, to.id, width)
	if err != nil {
		return nil, l.explainVia(to, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, kv := range kvs {
		if i < len(moved) && moved[i] && !to.former {
			l.noteCarrierLocked(kv, to.id)
		} else {
			left = append(left, string(kv.Key))
		}
	}
	return left, nil
}

func (l *lease) onFormerLocked(kv *mvccpb.KeyValue) bool {
	return slices.Contains(l.carriers.former, clientv3.LeaseID(kv.GetLease()))
}

// noteCarrierLocked records that a key is on the etcd lease id, if it is a placed claim and that
// is a live carrier. A key leaves only a former carrier, so this is true however old the news is.
func (l *lease) noteCarrierLocked(kv *mvccpb.KeyValue, id clientv3.LeaseID) {
	if on := l.carriers.live(id); on != nil {
		if c, ours := l.decodeOwn(kv); ours {
			if own := l.slots.byClaim[c.ID]; own != nil && own.key == c.Key && own.token == c.Token {
				own.moveTo(on)
			}
		}
	}
}

// attach rewrites as many of the keys as fit one transaction, and says of each of those whether it was unchanged.
func (l *lease) attach(ctx context.Context, kvs []*mvccpb.KeyValue, to clientv3.LeaseID, width int) (moved []bool, err error) {
	var puts, groups []clientv3.Op
	for size := 0; len(puts) < len(kvs) && size < maxCarryBytes; {
		kv := kvs[len(puts)]
		unchanged := clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision)
		put := clientv3.OpPut(string(kv.Key), schema.MovedValue(kv), clientv3.WithLease(to))
		puts = append(puts, clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{put}, nil))
		size += 2*len(kv.Key) + len(kv.Value) + carryOverhead
	}
	for group := range slices.Chunk(puts, width) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	select {
	case l.carrying <- struct{}{}:
		defer func() { <-l.carrying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var resp *clientv3.TxnResponse
	if len(groups) == 1 {
		resp, err = l.store.etcd.Txn(ctx, nil, groups)
	} else {
		// A hedge would be checked against all the keys that the first copy has moved.
		resp, err = l.store.etcd.Client.Txn(ctx).Then(groups...).Commit()
	}
	if err != nil {
		return nil, err
	}
	for i := range puts {
		moved = append(moved, resp.Responses[i/width].GetResponseTxn().Responses[i%width].GetResponseTxn().Succeeded)
	}
	return moved, nil
}
