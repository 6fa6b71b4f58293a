package etcdstore

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// maxPeek is the longest queue that comes back with a write. Reading a long queue at every
// write would be quadratic.
const maxPeek = 256

// Each put of a transaction needs its own position within the revision, or two claims would share a token. A
// transaction never has more than conn.DefaultMaxOps operations, and this does not compile if that is too many.
const _ = uint(schema.TokensPerRevision - conn.DefaultMaxOps)

// claimTxn is the writes of one transaction. It deletes, then puts, then reads the queues that it put a claim in.
//
// Every write has a guard, because etcd may carry out a request late or twice. A put requires its key to be
// absent, and a delete requires the key to have the claim's create revision. The guards almost always hold, so
// they all guard the whole transaction, and [committer.resolveConflicts] deals with one that fails.
type claimTxn struct {
	writes []*write
	keys   map[string]struct{}
	// queues is keyed by the queue's prefix and not by its pool, because a write may outlive its pool.
	queues map[string]*txnQueue
	// order has the queues in the order of their reads.
	order []*txnQueue
	// puts counts the puts among the writes, and size is the bytes of their keys, notes and values.
	puts, size int
}

// txnQueue is a transaction's puts in one queue.
type txnQueue struct {
	pool *pool
	puts []*write
	peek bool
}

// needsRead is false for a single put that is only for an empty queue, because its claim is first if it is placed
// at all.
func (q *txnQueue) needsRead() bool { return q.peek || len(q.puts) > 1 || !q.puts[0].opts.IfEmpty }

func newClaimTxn(pending int) *claimTxn {
	return &claimTxn{writes: make([]*write, 0, pending), keys: make(map[string]struct{}, pending), queues: make(map[string]*txnQueue, pending)}
}

// add reports false if w must wait for another transaction.
func (t *claimTxn) add(w *write) bool {
	if _, repeated := t.keys[w.key]; repeated || t.size >= conn.MaxTxnKeyBytes || len(t.writes) > 0 && (w.alone || t.writes[0].alone) {
		return false
	}
	if !w.isDelete() {
		q := t.queues[w.slot.pool.queue]
		if q != nil && w.opts.IfEmpty {
			return false // Its test for an empty queue would not see the put before it.
		}
		if q == nil {
			q = &txnQueue{pool: w.slot.pool}
			t.queues[q.pool.queue] = q
			t.order = append(t.order, q)
		}
		w.position = len(q.puts)
		q.puts = append(q.puts, w)
		q.peek = q.peek || w.opts.Peek
		t.puts++
		t.size += len(w.claim.Note) + len(w.claim.Value)
	}
	t.keys[w.key] = struct{}{}
	t.writes = append(t.writes, w)
	t.size += len(w.key)
	return true
}

// build returns the transaction, with its puts on the given etcd lease. It appends its operations to ops.
func (t *claimTxn) build(lease clientv3.LeaseID, ops []clientv3.Op) (guards []clientv3.Cmp, _ []clientv3.Op) {
	guards = make([]clientv3.Cmp, 0, len(t.writes)+1)
	for _, w := range t.writes {
		guards = append(guards, conn.CreatedAt(w.key, w.deletes))
		if w.isDelete() {
			ops = append(ops, clientv3.OpDelete(w.key))
		}
	}
	onLease := clientv3.WithLease(lease)
	for _, q := range t.order {
		end := clientv3.GetPrefixRangeEnd(q.pool.queue)
		for _, w := range q.puts {
			put := clientv3.OpPut(w.key, schema.EncodeClaim(w.claim, w.position), onLease)
			if w.opts.IfEmpty {
				empty := conn.CreatedAt(q.pool.queue, 0)
				empty.GetCompare().RangeEnd = []byte(end)
				put = clientv3.OpTxn([]clientv3.Cmp{empty}, []clientv3.Op{put}, nil)
			}
			ops = append(ops, put)
		}
		if !q.needsRead() {
			continue
		}
		extent := clientv3.WithCountOnly()
		if q.peek {
			extent = clientv3.WithLimit(maxPeek)
		}
		ops = append(ops, clientv3.OpGet(q.pool.queue, clientv3.WithRange(end), extent))
	}
	return guards, ops
}

// place gives each put its placement, from the reply to a transaction whose guards held.
func (t *claimTxn) place(resp *clientv3.TxnResponse) {
	replies := resp.Responses
	for _, w := range t.writes {
		if w.isDelete() {
			replies = replies[1:]
		}
	}
	revision := resp.Header.Revision
	for _, q := range t.order {
		puts := q.puts
		if puts[0].opts.IfEmpty && !replies[0].GetResponseTxn().GetSucceeded() {
			puts = puts[1:]
		}
		replies = replies[len(q.puts):]
		read := &pb.RangeResponse{Count: 1}
		if q.needsRead() {
			read, replies = replies[0].GetResponseRange(), replies[1:]
		}
		var peeked *store.Queue
		if q.peek && int64(len(read.Kvs)) == read.Count {
			peeked = new(schema.DecodeQueue(q.pool.resource, read.Kvs, revision))
		}
		for i, w := range puts {
			w.placement = store.Placement{
				Key: w.key, Token: schema.TokenAt(revision, w.position),
				First: i == 0 && read.Count == int64(len(puts)), Queue: peeked,
			}
		}
	}
}
