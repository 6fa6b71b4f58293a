package etcdstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// watchOpenTimeout is how long a stream may go without opening a watch before it is given up.
const watchOpenTimeout = 2 * time.Second

var errWatchEnded = errors.New("etcd: the watch has ended")

// watcher is an open watch. It must be closed.
type watcher struct {
	responses clientv3.WatchChan
	close     func()
	// passed is a revision after which every event is still to be taken.
	passed int64
	on     *stream
}

// watch returns once etcd has opened a watch at its present revision; read the state after that.
// A watch from an earlier revision would wait up to 100 ms for the server's catch-up loop.
func (s *Store) watch(ctx context.Context, key string, opts ...clientv3.OpOption) (*watcher, error) {
	return s.watchFor(ctx, ctx, key, opts...)
}

// watchFor opens a watch within ctx, which then lasts as long as life does.
func (s *Store) watchFor(ctx, life context.Context, key string, opts ...clientv3.OpOption) (*watcher, error) {
	s.redial()
	on := s.joinStream()
	wanted, unwanted := context.WithCancel(life)
	w, opened := &watcher{close: unwanted, on: on}, make(chan error, 1)
	// A watch that is cancelled while it opens stays on the server, so it opens whatever ctx does.
	go func() {
		watchCtx, cancel := context.WithCancel(on.ctx)
		answered := make(chan struct{})
		impatience := on.abandonIfStuck(answered)
		w.responses = s.client.Watch(watchCtx, key, append(opts, clientv3.WithCreatedNotify())...)
		created, err := w.receive()
		w.passed = created.Header.GetRevision()
		close(answered)
		if impatience.Stop(); err == nil {
			on.opened.Add(1)
		}
		context.AfterFunc(wanted, func() {
			cancel()
			s.leaveStream(on)
		})
		opened <- err
	}()
	var err error
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = ctx.Err()
	}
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
	resp, err := w.receive()
	return resp.Events, err
}

func (w *watcher) receive() (clientv3.WatchResponse, error) {
	resp, open := <-w.responses
	if err := watchFailure(&resp, open); err != nil {
		return clientv3.WatchResponse{}, err
	}
	return resp, nil
}

// watchFailure judges what was received from a watch's channel.
func watchFailure(resp *clientv3.WatchResponse, open bool) error {
	if !open {
		return errWatchEnded
	}
	if err := resp.Err(); err != nil {
		// Only quoted, as it is the stream that has failed: a new one may well be allowed.
		return errors.New("etcd: watch: " + err.Error())
	}
	return nil
}

// probeStream finds a stream that has gone silent, by opening a watch on it.
func (s *Store) probeStream(ctx context.Context) {
	if w, err := s.watch(ctx, string(s.keys)); err == nil {
		w.close()
	}
}
