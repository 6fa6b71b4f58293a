package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// sessionSemaphores is the fair semaphore that a careful user would build on a session, since etcd
// has none. A caller puts a key and counts the keys in one transaction, and holds a permit once
// its key is among the oldest. A client's waiters for one name share a watch.
type sessionSemaphores struct {
	session *concurrency.Session
	permits int
	slots   atomic.Int64
	// queues maps a prefix to a function that returns its *watchedQueue, and opens it the first time.
	queues sync.Map
}

// newCycle is for one goroutine, whose key it reuses.
func (s *sessionSemaphores) newCycle() cycle {
	client, lease := s.session.Client(), s.session.Lease()
	slot := strconv.FormatInt(int64(lease), 16) + "-" + strconv.FormatInt(s.slots.Add(1), 16)
	return func(ctx context.Context, name string, inside func()) error {
		prefix := peerPrefix + name + "/"
		resp, err := client.Txn(ctx).Then(
			clientv3.OpPut(prefix+slot, "", clientv3.WithLease(lease)),
			clientv3.OpGet(prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()),
		).Commit()
		if err == nil && resp.Responses[1].GetResponseRange().Count > int64(s.permits) {
			err = s.awaitTurn(ctx, prefix, resp.Header.Revision)
		}
		if err == nil {
			inside()
		}
		_, errDelete := client.Delete(ctx, prefix+slot)
		return errors.Join(err, errDelete)
	}
}

func (s *sessionSemaphores) awaitTurn(ctx context.Context, prefix string, created int64) error {
	open, _ := s.queues.LoadOrStore(prefix, sync.OnceValues(func() (*watchedQueue, error) { return s.watch(ctx, prefix) }))
	q, err := open.(func() (*watchedQueue, error))()
	if err != nil {
		return err
	}
	return await(ctx, q.turnOf(created))
}

// watch opens the watch at the present and then reads, because etcd is slow to serve one from the past.
func (s *sessionSemaphores) watch(ctx context.Context, prefix string) (*watchedQueue, error) {
	changes := s.session.Client().Watch(s.session.Ctx(), prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	<-changes
	read, err := s.session.Client().Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	if err != nil {
		return nil, err
	}
	q, keys := &watchedQueue{waiters: map[int64]chan struct{}{}}, read.Kvs
	q.admit(keys[:min(len(keys), s.permits)])
	go func() {
		for change := range changes {
			for _, event := range change.Events {
				switch {
				case event.Kv.ModRevision <= read.Header.Revision:
				case event.Type == mvccpb.Event_PUT:
					keys = append(keys, event.Kv)
				default:
					keys = slices.DeleteFunc(keys, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == string(event.Kv.Key) })
				}
			}
			q.admit(keys[:min(len(keys), s.permits)])
		}
	}()
	return q, nil
}

// watchedQueue wakes waiters, which it knows by the create revisions of their keys.
type watchedQueue struct {
	mu sync.Mutex
	// admitted is the newest key that has had a permit.
	admitted int64
	waiters  map[int64]chan struct{}
}

func (q *watchedQueue) admit(holders []*mvccpb.KeyValue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, holder := range holders {
		q.admitted = max(q.admitted, holder.CreateRevision)
		if turn := q.waiters[holder.CreateRevision]; turn != nil {
			close(turn)
			delete(q.waiters, holder.CreateRevision)
		}
	}
}

func (q *watchedQueue) turnOf(created int64) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	turn := make(chan struct{})
	if created <= q.admitted {
		close(turn)
	} else {
		q.waiters[created] = turn
	}
	return turn
}
