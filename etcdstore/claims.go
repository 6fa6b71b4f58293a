package etcdstore

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

func (l *lease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Placement, error) {
	c.Lease = l.ID()
	w := &write{ctx: ctx, claim: c, opts: opts, done: make(chan struct{})}
	l.mu.Lock()
	w.slot = l.slots.of(l.store.keys, &c)
	w.earlier, w.slot.unsettled = w.slot.unsettled, w
	l.submit(w)
	l.mu.Unlock()
	if err := l.await(ctx, w); err != nil {
		return store.Placement{}, err
	}
	return w.placement, nil
}

func (l *lease) Remove(ctx context.Context, c store.Claim) error {
	key, token, err := l.locate(ctx, c)
	if err == nil {
		w := &write{ctx: ctx, key: key, deletes: revisionOf(token), done: make(chan struct{})}
		l.mu.Lock()
		l.submit(w)
		l.mu.Unlock()
		if err = l.await(ctx, w); overQuota(err) {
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
		return l.store.explain(ctx.Err())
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
			return "", 0, l.store.explain(ctx.Err())
		}
	}
	if key = c.Key; own != nil && (key == "" || c.Token == 0) {
		l.mu.Lock()
		key = own.key
		l.mu.Unlock()
	}
	if key != "" {
		kvs, err := l.store.getAll(ctx, key)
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
	if kv == nil || leaseOf(kv) != l.ID() {
		return store.Claim{}, false
	}
	r, inQueue := l.store.keys.resourceOf(string(kv.Key))
	return decodeClaim(r, kv), inQueue
}

// whyMissing returns the contract's error for a claim that is not there.
func (l *lease) whyMissing(ctx context.Context, id store.ClaimID) error {
	kvs, err := l.store.getAll(ctx, l.marker(), l.store.keys.eviction(store.ClaimRef{Lease: l.ID(), ID: id}))
	if err != nil {
		return err
	}
	marker, notice := kvs[0], kvs[1]
	if marker == nil {
		return store.ErrNoLease
	}
	if eviction, ok := decodeEviction(notice); ok {
		return &eviction
	}
	return store.ErrNoClaim
}

func decodeEviction(kv *mvccpb.KeyValue) (store.Eviction, bool) {
	if kv == nil {
		return store.Eviction{}, false
	}
	r, err := decodeRecord[evictionRecord](kv)
	return r.eviction(), err == nil
}

// Claims confirms the claims that are known here by comparing them, which moves no values, and
// reads only the rest: keys that etcd lists on the lease, and claims whose comparison failed.
func (l *lease) Claims(ctx context.Context) ([]store.Claim, error) {
	s := l.store
	known, keys := l.knownClaims()
	toRead, err := l.attachedKeys(ctx)
	if err != nil {
		return nil, err
	}
	claims := make([]store.Claim, 0, len(known))
	err = s.inChunks(keys, func(from, to int) error {
		owned := make([]clientv3.Cmp, 0, to-from)
		for _, c := range known[from:to] {
			owned = append(owned, createdAt(c.Key, revisionOf(c.Token)))
		}
		// Without a read in it, a transaction may be answered from a stale member.
		resp, err := s.txn(ctx, owned, []clientv3.Op{clientv3.OpGet(l.marker(), clientv3.WithCountOnly())})
		if err != nil && !overQuota(err) {
			return err
		}
		confirmed := err == nil && resp.Succeeded
		for _, c := range known[from:to] {
			if toRead[c.Key] = !confirmed; confirmed {
				claims = append(claims, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, s.explain(err)
	}

	keys = keys[:0]
	for key, needed := range toRead {
		if needed {
			keys = append(keys, key)
		}
	}
	// The marker comes last: if it is there, no claim before it was missing for want of the lease.
	kvs, err := s.getAll(ctx, append(keys, l.marker())...)
	if err != nil {
		return nil, err
	}
	if kvs[len(keys)] == nil {
		return nil, store.ErrNoLease
	}
	for _, kv := range kvs[:len(keys)] {
		if c, ours := l.decodeOwn(kv); ours {
			claims = append(claims, c)
		}
	}
	return claims, nil
}

func (l *lease) knownClaims() (claims []store.Claim, keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	claims, keys = make([]store.Claim, 0, len(l.slots.byClaim)), make([]string, 0, len(l.slots.byClaim))
	for id, own := range l.slots.byClaim {
		if own.token != 0 {
			claims = append(claims, store.Claim{Resource: own.pool.resource, Lease: l.ID(), ID: id, Key: own.key, Token: own.token})
			keys = append(keys, own.key)
		}
	}
	return claims, keys
}

// attachedKeys returns the queue keys that etcd has on this lease.
func (l *lease) attachedKeys(ctx context.Context) (map[string]bool, error) {
	on := l.carrier.Load()
	resp, err := l.store.timeToLive(ctx, on.id, clientv3.WithAttachedKeys())
	if err != nil {
		return nil, l.explainVia(on, err)
	}
	queues := string(l.store.keys) + queueDir
	keys := make(map[string]bool, len(resp.Keys))
	for _, attached := range resp.Keys {
		// If only the client's KV is wrapped in a namespace, the namespace comes first here.
		key := string(attached)
		if start := strings.LastIndex(key, queues); start >= 0 {
			keys[key[start:]] = true
		}
	}
	return keys, nil
}
