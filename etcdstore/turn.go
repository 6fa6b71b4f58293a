package etcdstore

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/etcdstore/internal/watches"
	"github.com/coco/coco/sdk/store"
)

// spareLife is how long a watch on the key of a claim ahead waits to be used again.
const spareLife = time.Second

// AwaitTurn implements [store.TurnWaiter].
func (s *Store) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (first bool, err error) {
	created := schema.RevisionOf(mine.Token)
	if err := s.AwaitDeparture(ctx, mine, []store.Claim{ahead}); err != nil {
		return false, err
	}
	// This read is serializable, because a linearizable one would wait for the next disk sync. That is safe on a
	// member that lags. If it has this claim, it also has every claim that was placed before it, and at worst
	// shows one that has since been removed. In that case, or if it lacks this claim, the answer is false and the
	// SDK reads the queue itself.
	read, err := s.etcd.ReadWithTimeout(ctx, s.keys.Queue(mine.Resource),
		clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithMaxCreateRev(created), clientv3.WithSerializable())
	if err != nil {
		return false, err
	}
	return len(read.Kvs) == 1 && string(read.Kvs[0].Key) == mine.Key && read.Kvs[0].CreateRevision == created, nil
}

// AwaitDeparture implements [store.CrowdWatcher], with a watch on the key of each claim.
func (s *Store) AwaitDeparture(ctx context.Context, _ store.Claim, ahead []store.Claim) (err error) {
	ready, all := make(chan struct{}, 1), make([]*deleteWatch, len(ahead))
	for i := range ahead {
		if all[i] = s.spares.take(ahead[i].Key); all[i] == nil {
			all[i] = &deleteWatch{Watch: s.streams.Open(watches.Span{Key: ahead[i].Key}, true)}
		}
		all[i].SignalOn(ready)
	}
	defer func() {
		for _, w := range all {
			if err == nil {
				s.spares.keep(w)
			} else {
				w.Close()
			}
		}
	}()

	// A watch that has every event since before a key was created cannot miss its delete. Otherwise the key may be
	// gone already, and a read must tell.
	var unsure []store.Claim
	for i, w := range all {
		if w.passed == 0 {
			if w.passed, err = w.AwaitOpen(ctx); err != nil {
				return err
			}
		}
		if w.passed >= schema.RevisionOf(ahead[i].Token) {
			unsure = append(unsure, ahead[i])
		}
	}
	if left, err := s.anyLeft(ctx, unsure); err != nil || left {
		return err
	}
	for {
		for i, w := range all {
			events, _, err := w.Take()
			if len(events) > 0 {
				if w.passed = events[len(events)-1].Kv.ModRevision; w.passed > schema.RevisionOf(ahead[i].Token) {
					return nil
				}
			}
			if err != nil {
				return err
			}
		}
		select {
		case <-ready:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// deleteWatch is a watch for the deletes of one key.
type deleteWatch struct {
	*watches.Watch
	// passed is a revision after which the watch has, or will get, every event. It is zero until the watch is open.
	passed int64
	// expiry closes the watch while it is a spare.
	expiry *time.Timer
}

// spareWatches keeps watches for a moment after their use. Clients that take turns at a lock come
// round in the same order and reuse their keys, so each often waits behind the same key again.
type spareWatches struct {
	mu    sync.Mutex
	byKey map[string]*deleteWatch
}

func (s *spareWatches) take(key string) *deleteWatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, found := s.byKey[key]
	if found {
		delete(s.byKey, key)
		kept.expiry.Stop()
	}
	return kept
}

func (s *spareWatches) keep(w *deleteWatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[w.Key] != nil {
		w.Close()
		return
	}
	s.byKey[w.Key] = w
	w.expiry = time.AfterFunc(spareLife, func() {
		if old := s.take(w.Key); old != nil {
			old.Close()
		}
	})
}

func (s *spareWatches) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.byKey {
		kept.expiry.Stop()
		kept.Close()
	}
	clear(s.byKey)
}
