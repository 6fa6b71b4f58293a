package etcdstore

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// maxPeek is the longest queue that comes back with a write. Reading a long queue at every
// write would be quadratic.
const maxPeek = 256

// batch is the writes of one transaction. It deletes, then puts, then reads the queues that it
// put a claim in. Every write has a guard, and the guards hold unless something has gone wrong,
// so they stand together at the top.
type batch struct {
	writes []*write
	keys   map[string]struct{}
	// queues goes by name, as a write may outlive its pool.
	queues map[string]*batchQueue
	// order has the queues in the order of their reads.
	order []*batchQueue
	// room is the operations left, and size the bytes of keys and text so far.
	room, size int
}

type batchQueue struct {
	pool *pool
	puts []*write
	peek bool
}

// needsRead is false for a lone put into an empty queue, which is first if it is there at all.
func (q *batchQueue) needsRead() bool { return q.peek || len(q.puts) > 1 || !q.puts[0].opts.IfEmpty }

func newBatch(maxOps, pending int) *batch {
	size := min(maxOps, pending)
	return &batch{
		writes: make([]*write, 0, size),
		keys:   make(map[string]struct{}, size),
		// A nested transaction may have only as many operations as its parent leaves.
		room: maxOps - 1,
	}
}

// full leaves room for a put and a read.
func (b *batch) full() bool { return b.room < 2 || b.size >= maxTxnKeyBytes }

// add reports false if w must wait for another transaction.
func (b *batch) add(w *write) bool {
	if _, repeated := b.keys[w.key]; repeated || w.alone && len(b.writes) > 0 {
		return false
	}
	if w.deletes == 0 {
		q := b.queues[w.slot.pool.queue]
		if q != nil && w.opts.IfEmpty {
			return false // Its comparison would not see the put before it.
		}
		if q == nil {
			q = b.addQueue(w.slot.pool)
		}
		w.position = len(q.puts)
		q.puts = append(q.puts, w)
		q.peek = q.peek || w.opts.Peek
	}
	b.keys[w.key] = struct{}{}
	b.writes = append(b.writes, w)
	b.size += len(w.key) + len(w.claim.Note) + len(w.claim.Value)
	if b.room--; w.alone {
		b.room = 0
	}
	return true
}

func (b *batch) addQueue(p *pool) *batchQueue {
	if b.queues == nil {
		b.queues = make(map[string]*batchQueue, cap(b.writes))
	}
	q := &batchQueue{pool: p}
	b.queues[p.queue] = q
	b.order = append(b.order, q)
	b.room--
	return q
}

func (b *batch) transaction(lease clientv3.LeaseID) (guards []clientv3.Cmp, ops []clientv3.Op) {
	guards = make([]clientv3.Cmp, 0, len(b.writes))
	ops = make([]clientv3.Op, 0, len(b.writes)+len(b.order))
	for _, w := range b.writes {
		guards = append(guards, createdAt(w.key, w.deletes))
		if w.deletes != 0 {
			ops = append(ops, clientv3.OpDelete(w.key))
		}
	}
	onLease := clientv3.WithLease(lease)
	for _, q := range b.order {
		end := clientv3.GetPrefixRangeEnd(q.pool.queue)
		for _, w := range q.puts {
			put := clientv3.OpPut(w.key, encodeClaim(&w.claim, w.position), onLease)
			if w.opts.IfEmpty {
				empty := createdAt(q.pool.queue, 0)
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
func (b *batch) place(resp *clientv3.TxnResponse) {
	replies := resp.Responses
	for _, w := range b.writes {
		if w.deletes != 0 {
			replies = replies[1:]
		}
	}
	revision := resp.Header.Revision
	for _, q := range b.order {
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
			peeked = new(decodeQueue(q.pool.resource, read.Kvs, revision))
		}
		for i, w := range puts {
			w.placement = store.Placement{
				Key: w.key, Token: tokenAt(revision, w.position),
				First: i == 0 && read.Count == int64(len(puts)), Queue: peeked,
			}
		}
	}
}
