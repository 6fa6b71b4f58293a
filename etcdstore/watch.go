package etcdstore

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/coco/coco/sdk/store"
)

// watchOpenTimeout is how long a stream may take to open a watch before it is given up.
const watchOpenTimeout = 2 * time.Second

var errWatchEnded = errors.New("etcd: the watch has ended")

// streams keeps a store's watches on one gRPC stream, and moves them all to a new one when that
// stops working. A stream stays with one member, which may freeze, and with one auth token,
// which expires.
type streams struct {
	mu      sync.Mutex
	current *stream
}

type stream struct {
	// id goes in the metadata, by which the etcd client chooses a stream.
	id      string
	ctx     context.Context
	abandon context.CancelFunc
}

func (s *streams) get() *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.ctx.Err() != nil {
		s.current = &stream{id: rand.Text()}
		s.current.ctx, s.current.abandon = context.WithCancel(context.Background())
	}
	return s.current
}

// watcher is an open watch. It must be closed.
type watcher struct {
	responses clientv3.WatchChan
	close     func()
}

// watch returns once etcd has opened a watch at its present revision; read the state after that.
// A watch from an earlier revision would wait up to 100 ms for the server's catch-up loop.
func (s *Store) watch(ctx context.Context, key string, opts ...clientv3.OpOption) (*watcher, error) {
	s.redial()
	on := s.streams.get()
	watchCtx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(on.ctx, cancel)
	w := &watcher{close: func() { detach(); cancel() }}
	// Without a leader required, a member that is cut off just goes silent.
	watchCtx = metadata.AppendToOutgoingContext(clientv3.WithRequireLeader(watchCtx), "coco-stream", on.id)

	impatience := time.AfterFunc(watchOpenTimeout, on.abandon)
	w.responses = s.client.Watch(watchCtx, key, append(opts, clientv3.WithCreatedNotify())...)
	_, err := w.next()
	impatience.Stop()
	if err == nil {
		return w, nil
	}
	w.close()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	on.abandon()
	// A watch's error does not tell a missing permission from an old token. A read's does.
	readCtx, cancelRead := context.WithTimeout(ctx, watchOpenTimeout)
	defer cancelRead()
	if _, readErr := s.getAll(readCtx, key); errors.Is(readErr, store.ErrRefused) {
		return nil, readErr
	}
	return nil, err
}

// next returns the events of one or more whole revisions.
func (w *watcher) next() ([]*clientv3.Event, error) {
	resp, open := <-w.responses
	if !open {
		return nil, errWatchEnded
	}
	if err := resp.Err(); err != nil {
		// Only quoted, as it is the stream that has failed: a new one may well be allowed.
		return nil, errors.New("etcd: watch: " + err.Error())
	}
	return resp.Events, nil
}

// probeStream finds a stream that has gone silent, by opening a watch on it.
func (s *Store) probeStream(ctx context.Context) {
	if w, err := s.watch(ctx, string(s.keys)); err == nil {
		w.close()
	}
}
