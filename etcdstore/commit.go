package etcdstore

import (
	"context"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/internal/batch"
	"github.com/coco/coco/sdk/store"
)

// commitTimeout is not the callers': a write whose caller has left still runs to a known outcome,
// so that it can be cleaned up at once.
const commitTimeout = 5 * time.Second

// write is a put or a delete of one claim, on its way to etcd.
type write struct {
	ctx context.Context
	key string

	// deletes is the create revision of the claim to delete, and 0 for a put.
	deletes int64
	// resent says that an earlier transaction may have carried it out.
	resent bool

	claim    store.Claim
	opts     store.EnqueueOptions
	slot     *slot
	earlier  *write
	position int

	// alone says that it was in a transaction that etcd refused, perhaps because of it.
	alone bool

	done      chan struct{}
	placement store.Placement
	err       error
}

func (w *write) finish(err error) {
	w.err = err
	close(w.done)
}

func (w *write) isDelete() bool { return w.deletes != 0 }

// operations is the most that w adds to a transaction: a put may come with a read of its queue.
func (w *write) operations() int {
	if w.isDelete() {
		return 1
	}
	return 2
}

// newWritePipeline sends deletes first, as others may be waiting for them.
func (l *lease) newWritePipeline() *batch.Pipeline[*write] {
	return batch.New(batch.Config[*write]{
		// A nested transaction may have only as many operations as its parent leaves.
		Room: func() int { return l.store.etcd.MaxOps() - 1 },
		Cost: (*write).operations, Urgent: (*write).isDelete, Pace: conn.TxnPace, Send: l.send, Resident: true,
	})
}

func (l *lease) send(ctx context.Context, writes []*write) (answered bool) {
	t, deferred := l.pack(writes)
	l.writes.Resubmit(deferred)
	if len(t.writes) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	again, answered := l.commit(ctx, t)
	l.writes.Resubmit(again)
	return answered
}

// pack drops the writes whose callers have left, and defers those that cannot share the transaction.
func (l *lease) pack(writes []*write) (t *claimTxn, deferred []*write) {
	t = newClaimTxn(len(writes))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range writes {
		if err := w.ctx.Err(); err != nil {
			w.finish(err)
			continue
		}
		if w.slot != nil {
			w.key, w.slot.sent = w.slot.key, true
		}
		if !t.add(w) {
			deferred = append(deferred, w)
		}
	}
	return t, deferred
}

// commit finishes the transaction's writes, but for those that it returns to be sent again.
func (l *lease) commit(ctx context.Context, t *claimTxn) (again []*write, answered bool) {
	s := l.store
	var on *carrier
	var id clientv3.LeaseID
	if t.puts > 0 {
		var err error
		if on, err = l.reserve(ctx, t.puts); err != nil {
			return failWrites(t.writes, s.etcd.WrapError(err), false), false
		}
		defer l.unreserve(on, t.puts)
		id = on.id
	}
	guards, ops := t.transaction(id)
	if on != nil && id != l.id {
		// An extra carrier can outlive the marker, and a lease that has ended must take no claim.
		guards = append(guards, clientv3.Compare(clientv3.CreateRevision(l.marker()), ">", 0))
	}
	resp, err := s.etcd.Client.Txn(ctx).If(guards...).Then(ops...).Commit()
	switch {
	case err == nil && resp.Succeeded:
		t.place(resp)
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, w := range t.writes {
			if !l.landedOnLocked(on, w) {
				again = append(again, w)
			}
		}
		return again, true
	case err == nil:
		return l.resolveConflicts(ctx, t.writes), true
	case s.etcd.ShrinkAfter(err, max(len(guards), len(ops))+1):
		return t.writes, false
	}
	return failWrites(t.writes, l.explainVia(on, err), conn.OverQuota(err)), false
}

// failWrites finishes the writes of a transaction that has failed, or returns them to be sent again.
func failWrites(writes []*write, err error, mayHaveLanded bool) (again []*write) {
	if errors.Is(err, errMoved) {
		return writes
	}
	if len(writes) > 1 && (errors.Is(err, store.ErrRefused) || errors.Is(err, store.ErrNoLease)) {
		for _, w := range writes {
			w.alone, w.resent = true, w.resent || mayHaveLanded
		}
		return writes
	}
	for _, w := range writes {
		w.finish(err)
	}
	return nil
}

// landedOnLocked finishes a write that etcd has carried out, unless it left a claim on a former
// carrier. A move does not know of that claim, and would revoke it under its holder.
func (l *lease) landedOnLocked(on *carrier, w *write) bool {
	if w.placement.Token != 0 && (on == nil || on.former) {
		w.placement = store.Placement{}
		return false
	}
	if own := w.slot; own != nil && l.slots.byClaim[w.claim.ID] == own {
		// A later put of the same claim may still be on its way, and needs the slot.
		latest := own.unsettled == w
		if latest {
			own.unsettled = nil
		}
		if w.placement.Token != 0 {
			own.key, own.token = w.key, w.placement.Token
			own.moveTo(on)
		} else if latest && own.token == 0 {
			l.slots.release(w.claim.ID)
		}
	}
	w.finish(nil)
	return true
}

// resolveConflicts finds the writes whose guards made a transaction fail, and returns the others.
func (l *lease) resolveConflicts(ctx context.Context, writes []*write) (again []*write) {
	keys := make([]string, len(writes))
	for i, w := range writes {
		keys[i] = w.key
	}
	kvs, err := l.store.etcd.GetAll(ctx, append(keys, l.marker())...)
	l.mu.Lock()
	stranded := err == nil && slices.ContainsFunc(kvs[:len(keys)], l.onFormerLocked)
	l.mu.Unlock()
	if stranded {
		if err = l.carry(ctx, keys...); err == nil {
			return writes
		}
	}
	if err != nil {
		return failWrites(writes, err, false)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, w := range writes {
		found, ours := l.decodeOwn(kvs[i])
		switch {
		case w.deletes != 0 && kvs[i].GetCreateRevision() != w.deletes:
			w.finish(store.ErrNoClaim)
		case w.deletes == 0 && kvs[len(keys)] == nil:
			w.finish(store.ErrNoLease)
		case w.deletes != 0 || kvs[i] == nil:
			again = append(again, w)
		case ours && found.ID == w.claim.ID:
			w.placement = store.Placement{Key: w.key, Token: found.Token}
			if !l.landedOnLocked(l.carriers.live(clientv3.LeaseID(kvs[i].Lease)), w) {
				again = append(again, w)
			}
		default:
			// Something else has the slot, such as a put that arrived late. The audit sees to that.
			if w.slot.key == w.key {
				w.slot.key = w.slot.pool.nextKey(l.ID())
			}
			again = append(again, w)
		}
	}
	return again
}
