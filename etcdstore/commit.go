package etcdstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

const (
	// maxLanes is the number of transactions in flight. A second one is prepared while etcd syncs the first.
	maxLanes = 2
	// laneStall is when a transaction stops counting towards that, so that one silent member
	// does not hold up everything.
	laneStall = 500 * time.Millisecond
	// commitTimeout is not the callers': a write whose caller has left still runs to a known
	// outcome, so that it can be cleaned up at once.
	commitTimeout = 5 * time.Second
)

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

// lane is a goroutine that sends whatever is pending, one transaction after the other. Nothing
// waits on a timer: a lone write goes out at once, and writes gather only while etcd is busy.
type lane struct {
	// sentAt is zero until it has looked for work, as wake makes it do.
	sentAt time.Time
	wake   chan struct{}
}

// submit needs mu.
func (l *lease) submit(writes ...*write) {
	l.pending = append(l.pending, writes...)
	now, moving := time.Now(), 0
	for ln := range l.lanes {
		if ln.sentAt.IsZero() {
			select {
			case ln.wake <- struct{}{}:
			default:
			}
			return
		}
		if now.Sub(ln.sentAt) < laneStall {
			moving++
		}
	}
	if moving >= maxLanes {
		return
	}
	ln := &lane{wake: make(chan struct{}, 1)}
	l.lanes[ln] = struct{}{}
	if l.closed {
		go l.drive(context.Background(), ln)
	} else {
		l.chores.Go(func() { l.drive(l.background, ln) })
	}
}

func (l *lease) drive(ctx context.Context, ln *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.awaitWork(ctx, ln) {
		b := l.nextBatch()
		if len(b.writes) == 0 {
			continue
		}
		ln.sentAt = time.Now()
		if len(l.pending) > 0 {
			l.submit()
		}
		l.mu.Unlock()
		again := l.commit(ctx, b)
		l.mu.Lock()
		if len(again) > 0 {
			l.pending = append(again, l.pending...)
		}
		if time.Since(ln.sentAt) >= laneStall && len(l.lanes) > maxLanes {
			break // Another lane has taken this one's place.
		}
	}
	delete(l.lanes, ln)
	if len(l.pending) > 0 {
		l.submit()
	}
}

// awaitWork keeps the last lane until the lease closes, as a new goroutine would have to grow its
// stack for gRPC on every lone write. It needs mu, and may give it up meanwhile.
func (l *lease) awaitWork(ctx context.Context, ln *lane) bool {
	for len(l.pending) == 0 && len(l.lanes) == 1 && !l.closed {
		ln.sentAt = time.Time{}
		l.mu.Unlock()
		select {
		case <-ln.wake:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	return len(l.pending) > 0
}

// nextBatch takes the oldest pending writes that can share a transaction. It needs mu.
func (l *lease) nextBatch() *batch {
	b := newBatch(int(l.store.maxOps.Load()), len(l.pending))
	var deferred []*write
	taken := 0
	for _, w := range l.pending {
		if b.full() || len(deferred) >= defaultMaxOps {
			break
		}
		taken++
		if err := w.ctx.Err(); err != nil {
			w.finish(err)
			continue
		}
		if w.slot != nil {
			w.key = w.slot.key
		}
		if !b.add(w) {
			deferred = append(deferred, w)
		}
	}
	taken -= len(deferred)
	copy(l.pending[taken:], deferred)
	clear(l.pending[:taken])
	l.pending = l.pending[taken:]
	return b
}

// commit finishes the batch's writes, but for those that it returns to be sent again.
func (l *lease) commit(ctx context.Context, b *batch) (again []*write) {
	s := l.store
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	on := l.carrier.Load()
	guards, ops := b.transaction(on.id)
	resp, err := s.client.Txn(ctx).If(guards...).Then(ops...).Commit()
	switch {
	case err == nil && resp.Succeeded:
		b.place(resp)
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, w := range b.writes {
			if !l.landedOn(on.id, w) {
				again = append(again, w)
			}
		}
		return again
	case err == nil:
		return l.sortOut(ctx, b.writes)
	case s.shrinkAfter(err, len(ops)+1):
		return b.writes
	}

	mayHaveLanded := overQuota(err)
	if err = l.explainVia(on, err); errors.Is(err, errMoved) {
		return b.writes
	}
	if len(b.writes) > 1 && (errors.Is(err, store.ErrRefused) || errors.Is(err, store.ErrNoLease)) {
		for _, w := range b.writes {
			w.alone, w.resent = true, w.resent || mayHaveLanded
		}
		return b.writes
	}
	for _, w := range b.writes {
		w.finish(err)
	}
	return nil
}

// landedOn finishes a write that etcd has carried out, unless it left a claim on a former carrier.
// A move does not know of that claim, and would revoke it under its holder. It needs mu.
func (l *lease) landedOn(id clientv3.LeaseID, w *write) bool {
	if w.placement.Token != 0 && id != l.carrier.Load().id {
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
		} else if latest && own.token == 0 {
			l.slots.release(w.claim.ID)
		}
	}
	w.finish(nil)
	return true
}

// sortOut finds the writes whose guards made a transaction fail, and returns the others.
func (l *lease) sortOut(ctx context.Context, writes []*write) (again []*write) {
	keys := make([]string, len(writes))
	for i, w := range writes {
		keys[i] = w.key
	}
	kvs, err := l.readCarried(ctx, keys)
	if errors.Is(err, errMoved) {
		return writes
	}
	if err != nil {
		for _, w := range writes {
			w.finish(err)
		}
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, w := range writes {
		found, ours := l.decodeOwn(kvs[i])
		switch {
		case w.deletes != 0 && kvs[i].GetCreateRevision() != w.deletes:
			w.finish(store.ErrNoClaim)
		case w.deletes != 0 || kvs[i] == nil:
			again = append(again, w)
		case ours && found.ID == w.claim.ID:
			w.placement = store.Placement{Key: w.key, Token: found.Token}
			if !l.landedOn(clientv3.LeaseID(kvs[i].Lease), w) {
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
