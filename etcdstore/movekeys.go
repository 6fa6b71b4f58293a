package etcdstore

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
)

const (
	// One transaction moves at most maxKeysPerMove keys, and at most maxMovesInFlight such transactions are in
	// flight. More would keep etcd's other clients waiting.
	maxKeysPerMove   = 512
	maxMovesInFlight = 2
	// maxMoveBytes keeps a request under etcd's limit of 1.5 MiB. A put takes about putOverhead bytes besides its key and value.
	maxMoveBytes = 1 << 20
	putOverhead  = 48
)

// moveWidth is how many groups a transaction can have, and how many puts each group. etcd adds up the
// operations along each path through nested transactions: the groups, the puts of one group, and two to spare
// for the innermost transaction, which guards one put.
//
// Nesting gets hundreds of puts into one transaction. That matters for a user with a role, because etcd checks
// each put only against the keys that its etcd lease had before the transaction.
func moveWidth(maxOps int) int { return (maxOps - 2) / 2 }

// This does not compile if moveWidth could be zero, with which a move would never advance.
const _ = uint(conn.MinOps - 4)

func keysPerMove(width int) int { return min(width*width, maxKeysPerMove) }

// moveKeys attaches those of the keys that are on a retired carrier to a live one. The keys are either claims
// or just the marker.
func (m *mover) moveKeys(ctx context.Context, keys ...string) error {
	for len(keys) > 0 {
		width := moveWidth(m.etcd.MaxOps())
		some := keys[:min(len(keys), keysPerMove(width))]
		var left []string
		err := m.retryStep(ctx, func(ctx context.Context) (err error) {
			left, err = m.tryMoveKeys(ctx, some, width)
			return err
		})
		if err == nil {
			keys = slices.Concat(left, keys[len(some):])
		} else if !m.etcd.ShrinkAfter(err, 2*width+2) {
			return err
		}
	}
	return nil
}

// tryMoveKeys reads the keys and moves them in one transaction. It returns those that must be tried again,
// because they changed after the read, did not fit, or went to a carrier that has been retired meanwhile.
func (m *mover) tryMoveKeys(ctx context.Context, keys []string, width int) (left []string, _ error) {
	kvs, err := m.etcd.GetAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	kvs = slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		// An earlier attempt, whose reply was lost, may have moved the key.
		m.markMoved(kv, clientv3.LeaseID(kv.GetLease()))
		return !m.carriers.isOnRetired(kv)
	})
	if len(kvs) == 0 {
		return nil, nil
	}
	var to *carrier
	if keys[0] == m.marker {
		to = m.carriers.snapshot().first
	} else {
		if to, err = m.carriers.reserve(ctx, len(kvs)); err != nil {
			return nil, err
		}
		defer m.carriers.unreserve(to, len(kvs))
	}

	moved, err := m.rewrite(ctx, kvs, to.id, width)
	if err != nil {
		return nil, m.carriers.handlePutError(to, err)
	}
	for i, kv := range kvs {
		if i < len(moved) && moved[i] && !to.retired.Load() {
			m.markMoved(kv, to.id)
		} else {
			left = append(left, string(kv.Key))
		}
	}
	return left, nil
}

func (m *mover) markMoved(kv *mvccpb.KeyValue, to clientv3.LeaseID) {
	if c, ours := m.decodeOwn(kv); ours {
		m.slots.markMoved(&c, to)
	}
}

// rewrite puts as many of the keys as fit one transaction on the etcd lease to, each only if it has not
// changed since it was read. It reports for each of those whether it was put.
func (m *mover) rewrite(ctx context.Context, kvs []*mvccpb.KeyValue, to clientv3.LeaseID, width int) (moved []bool, err error) {
	var puts, groups []clientv3.Op
	for size := 0; len(puts) < len(kvs) && size < maxMoveBytes; {
		kv := kvs[len(puts)]
		puts = append(puts, conn.IfUnchanged(kv, clientv3.OpPut(string(kv.Key), schema.MovedValue(kv), clientv3.WithLease(to))))
		size += 2*len(kv.Key) + len(kv.Value) + putOverhead
	}
	for group := range slices.Chunk(puts, width) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	if err := m.inFlight.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.inFlight.Release(1)
	var resp *clientv3.TxnResponse
	if len(groups) == 1 {
		resp, err = m.etcd.Txn(ctx, nil, groups)
	} else {
		// A large transaction is not hedged. etcd would check the second copy against all the keys that the first has moved.
		resp, err = m.etcd.Client.Txn(ctx).Then(groups...).Commit()
	}
	if err != nil {
		return nil, err
	}
	for i := range puts {
		moved = append(moved, resp.Responses[i/width].GetResponseTxn().Responses[i%width].GetResponseTxn().Succeeded)
	}
	return moved, nil
}
