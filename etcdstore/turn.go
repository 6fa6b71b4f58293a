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

// spareLife is how long a watch on a predecessor's key waits to be used again.
const spareLife = time.Second

// AwaitTurn implements [store.TurnWaiter].
func (s *Store) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (first bool, err error) {
	created := schema.RevisionOf(mine.Token)
	if err := s.awaitDelete(ctx, ahead.Key, schema.RevisionOf(ahead.Token), created); err != nil {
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

// awaitDelete waits until the key that was created at the revision created has been deleted. The key is known to
// have existed at the revision seen.
func (s *Store) awaitDelete(ctx context.Context, key string, created, seen int64) (err error) {
	w := s.spares.take(key)
	if w == nil {
		w = &deleteWatch{Watch: s.streams.Open(watches.Span{Key: key}, true)}
		w.passed, err = w.AwaitOpen(ctx)
	}
	defer func() {
		if err == nil {
			s.spares.keep(w)
		} else {
			w.Close()
		}
	}()
	if err != nil {
		return err
	}

	// If the watch has every event since before the key was created, it cannot miss the delete. Otherwise the key
	// may be gone already, and a read must tell. That read is repeated linearizably if its member is behind.
	if w.passed >= created {
		read, err := s.etcd.ReadWithTimeout(ctx, key, clientv3.WithKeysOnly(), clientv3.WithSerializable())
		if err == nil && read.Header.Revision < max(w.passed, seen) {
			read, err = s.etcd.ReadWithTimeout(ctx, key, clientv3.WithKeysOnly())
		}
		if err != nil || len(read.Kvs) == 0 || read.Kvs[0].CreateRevision != created {
			return err
		}
	}
	for {
		events, err := w.Next(ctx)
		if err != nil {
			return err
		}
		if w.passed = events[len(events)-1].Kv.ModRevision; w.passed > created {
			return nil
		}
	}
}

// deleteWatch is a watch for the deletes of one key.
type deleteWatch struct {
	*watches.Watch
	// passed is a revision after which the watch has, or will get, every event.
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
