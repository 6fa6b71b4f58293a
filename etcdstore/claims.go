package etcdstore

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

func (l *lease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Placement, error) {
	c.Lease = l.ID()
	w := &write{ctx: ctx, claim: c, opts: opts, done: make(chan struct{})}
	l.mu.Lock()
	w.slot = l.slots.of(l.store.keys, &c)
	w.earlier, w.slot.unsettled = w.slot.unsettled, w
	l.mu.Unlock()
	l.writes.Submit(w)
	if err := l.await(ctx, w); err != nil {
		return store.Placement{}, err
	}
	return w.placement, nil
}

func (l *lease) Remove(ctx context.Context, c store.Claim) error {
	key, token, err := l.locate(ctx, c)
	if err == nil {
		w := &write{ctx: ctx, key: key, deletes: schema.RevisionOf(token), done: make(chan struct{})}
		l.writes.Submit(w)
		if err = l.await(ctx, w); conn.OverQuota(err) {
			w.resent = true
			err = l.removeUnguarded(ctx, c.ID, w, err)
		}
		if errors.Is(err, store.ErrNoClaim) {
			err = l.whyMissing(ctx, c.ID)
			if w.resent && errors.Is(err, store.ErrNoClaim) && !isEviction(err) {
				err = nil
			}
		}
	}
	if err == nil || errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrNoLease) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if own := l.slots.byClaim[c.ID]; own != nil && (c.Token == 0 || c.Token == own.token) {
			l.slots.release(c.ID)
		}
	}
	return err
}

func isEviction(err error) bool {
	_, is := errors.AsType[*store.Eviction](err)
	return is
}

func (l *lease) await(ctx context.Context, w *write) error {
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return l.store.etcd.WrapError(ctx.Err())
	}
}

// locate returns the key and token of this lease's claim c. It asks etcd only about a claim
// that was never seen to land, or that arrived late.
func (l *lease) locate(ctx context.Context, c store.Claim) (key string, token int64, err error) {
	l.mu.Lock()
	own := l.slots.byClaim[c.ID]
	if own != nil && own.token != 0 && own.token == c.Token {
		defer l.mu.Unlock()
		return own.key, own.token, nil
	}
	var unsettled *write
	if own != nil {
		unsettled = own.unsettled
	}
	l.mu.Unlock()

	// A read could overtake a put that is still in flight.
	for ; unsettled != nil; unsettled = unsettled.earlier {
		select {
		case <-unsettled.done:
		case <-ctx.Done():
			return "", 0, l.store.etcd.WrapError(ctx.Err())
		}
	}
	if key = c.Key; own != nil && (key == "" || c.Token == 0) {
		l.mu.Lock()
		sent := own.sent
		key = own.key
		l.mu.Unlock()
		if !sent {
			return "", 0, store.ErrNoClaim
		}
	}
	if key != "" {
		kvs, err := l.store.etcd.GetAll(ctx, key)
		if err != nil {
			return "", 0, err
		}
		if found, ours := l.decodeOwn(kvs[0]); ours && found.ID == c.ID && (c.Token == 0 || c.Token == found.Token) {
			return key, found.Token, nil
		}
	}
	return "", 0, l.whyMissing(ctx, c.ID)
}

// decodeOwn reports false unless kv is in a queue and on this lease.
func (l *lease) decodeOwn(kv *mvccpb.KeyValue) (store.Claim, bool) {
	if kv == nil || schema.LeaseOf(kv) != l.ID() {
		return store.Claim{}, false
	}
	r, inQueue := l.store.keys.ResourceOf(string(kv.Key))
	return schema.DecodeClaim(r, kv), inQueue
}

// whyMissing returns the contract's error for a claim that is not there.
func (l *lease) whyMissing(ctx context.Context, id store.ClaimID) error {
	kvs, err := l.store.etcd.GetAll(ctx, l.marker(), l.store.keys.Eviction(store.ClaimRef{Lease: l.ID(), ID: id}))
	if err != nil {
		return err
	}
	marker, notice := kvs[0], kvs[1]
	if marker == nil {
		return store.ErrNoLease
	}
	if eviction, ok := schema.DecodeEviction(notice); ok {
		return &eviction
	}
	return store.ErrNoClaim
}

// removeUnguarded deletes a claim without a transaction, and otherwise returns refusal. Its key
// is never used again, so the delete cannot hit another claim however late it arrives.
func (l *lease) removeUnguarded(ctx context.Context, id store.ClaimID, w *write, refusal error) error {
	l.mu.Lock()
	retired := l.slots.retire(id, w.key, w.deletes)
	l.mu.Unlock()
	if !retired {
		return refusal
	}
	kvs, err := l.store.etcd.GetAll(ctx, w.key)
	if err != nil {
		return err
	}
	if kvs[0].GetCreateRevision() != w.deletes {
		return store.ErrNoClaim
	}
	_, err = l.store.etcd.Client.Delete(ctx, w.key)
	return l.store.etcd.WrapError(err)
}
