package etcdstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// maxStreams bounds the streams that pile up in a long outage, when none can be closed.
const maxStreams = 16

// streams keeps a store's watches on one gRPC stream, and moves them all to a new one when that
// stops working. A stream stays with one member, which may freeze, and with one auth token,
// which expires.
type streams struct {
	mu      sync.Mutex
	current *stream
	made    int
	closing [maxStreams]bool
}

type stream struct {
	number int
	// ctx is the parent of the stream's watches.
	ctx     context.Context
	abandon context.CancelFunc
	watches int
	// opened counts the watches that have opened. The etcd client opens them one at a time.
	opened atomic.Int64
}

// abandonIfStuck gives the stream up if no watch at all opens on it for a while before done is closed.
func (on *stream) abandonIfStuck(done <-chan struct{}) *time.Timer {
	before := on.opened.Load()
	return time.AfterFunc(watchOpenTimeout, func() {
		select {
		case <-done:
		default:
			if on.opened.Load() == before {
				on.abandon()
			} else {
				on.abandonIfStuck(done)
			}
		}
	})
}

// onStream makes the etcd client put a watch on the stream of this number.
func (s *Store) onStream(number int) context.Context {
	// Without a leader required, a member that is cut off just goes silent.
	ctx := clientv3.WithRequireLeader(context.Background())
	return metadata.AppendToOutgoingContext(ctx, "coco-stream", fmt.Sprintf("%p-%d", s, number))
}

// joinStream must be paired with leaveStream.
func (s *Store) joinStream() *stream {
	all := &s.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current == nil || all.current.ctx.Err() != nil {
		all.made++
		all.current = &stream{number: all.made % maxStreams}
		all.current.ctx, all.current.abandon = context.WithCancel(s.onStream(all.current.number))
	}
	all.current.watches++
	return all.current
}

// leaveStream sees to it that a stream ends with its last watch. The etcd client closes a stream
// only when an open watch leaves it, and so keeps one whose last watch was opening or resuming.
// One more watch, which is left to open however long that takes, makes up for that.
func (s *Store) leaveStream(on *stream) {
	all := &s.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	if on.watches--; on.watches > 0 || all.closing[on.number] {
		return
	}
	all.closing[on.number] = true
	go func() {
		ctx, cancel := context.WithCancel(s.onStream(on.number))
		defer cancel()
		<-s.client.Watch(ctx, string(s.keys), clientv3.WithCreatedNotify())
		all.mu.Lock()
		defer all.mu.Unlock()
		all.closing[on.number] = false
	}()
}
