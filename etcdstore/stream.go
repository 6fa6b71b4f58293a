package etcdstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// streams hands out the stream on which a store opens its watches.
type streams struct {
	mu      sync.Mutex
	current *stream
	// unheard counts the streams in a row on which nothing has arrived.
	unheard int
}

// stream is one gRPC stream of watches. It stays with one member, and ends with its last watch.
//
// It speaks etcd's watch protocol itself, because the etcd client opens the watches of a stream one
// round trip after the other. It resumes nothing: when it fails, so do its watches, whose users
// then read the state anew.
type stream struct {
	store *Store
	ctx   context.Context
	end   context.CancelCauseFunc
	// work wakes the goroutine that sends.
	work chan struct{}

	mu sync.Mutex
	// watchers has every watch until it is closed or fails, and byID those that etcd has been told of.
	watchers map[*watcher]struct{}
	byID     map[int64]*watcher
	// lastID counts from 0 in the order of sending, which is how etcd's gRPC proxy numbers watches.
	lastID   int64
	toCreate []*watcher
	toSend   []*pb.WatchRequest
	// retired says that the stream takes no more watches.
	retired bool
	// heardAt is when something last arrived, and reached the highest revision that the member has shown.
	heardAt time.Time
	reached int64
}

// join puts w on the current stream, or on a new one.
func (s *Store) join(w *watcher) {
	all := &s.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.current; old != nil {
		joined, heard := old.add(w)
		if joined {
			return
		}
		if all.unheard++; heard {
			all.unheard = 0
		}
	}
	on := &stream{store: s, work: make(chan struct{}, 1), watchers: map[*watcher]struct{}{}, byID: map[int64]*watcher{}, lastID: -1}
	// Without a leader required, a member that is cut off would answer probes and report nothing.
	on.ctx, on.end = context.WithCancelCause(clientv3.WithRequireLeader(context.Background()))
	on.add(w)
	all.current = on
	go on.run()
	go on.keepProbing(probePatience << min(all.unheard, 2))
}

// add also reports whether anything has ever arrived on the stream.
func (on *stream) add(w *watcher) (joined, heard bool) {
	on.mu.Lock()
	defer on.mu.Unlock()
	if !on.retired {
		w.on, on.watchers[w] = on, struct{}{}
		on.toCreate = append(on.toCreate, w)
		signal(on.work)
	}
	return !on.retired, !on.heardAt.IsZero()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (on *stream) run() {
	wire, namespace, err := on.store.dialWatches(on.ctx)
	if err == nil {
		go on.keepSending(wire, namespace)
	}
	for err == nil {
		var resp *pb.WatchResponse
		if resp, err = wire.Recv(); err == nil {
			on.deliver(resp, namespace)
		}
	}
	on.end(err)

	on.mu.Lock()
	defer on.mu.Unlock()
	on.retired = true
	// The cause is only quoted, as it is the stream that has failed: a new one may well be allowed.
	err = fmt.Errorf("etcd: watch: %s", context.Cause(on.ctx).Error())
	for w := range on.watchers {
		on.dropLocked(w, err)
	}
}

func (on *stream) keepSending(wire watchWire, namespace string) {
	for {
		select {
		case <-on.work:
		case <-on.ctx.Done():
			return
		}
		for _, request := range on.takeRequests(namespace) {
			if wire.Send(request) != nil {
				return // Recv gets the cause.
			}
		}
	}
}

func (on *stream) takeRequests(namespace string) []*pb.WatchRequest {
	on.mu.Lock()
	defer on.mu.Unlock()
	requests := on.toSend
	for _, w := range on.toCreate {
		if w.err != nil {
			continue
		}
		on.lastID++
		if w.id = on.lastID; w.on != nil {
			on.byID[w.id] = w
		}
		requests = append(requests, w.createRequest(namespace))
	}
	on.toSend, on.toCreate = nil, nil
	return requests
}

func (on *stream) deliver(resp *pb.WatchResponse, namespace string) {
	on.mu.Lock()
	defer on.mu.Unlock()
	on.heardAt, on.reached = time.Now(), max(on.reached, resp.Header.GetRevision())
	switch w := on.byID[resp.WatchId]; {
	case resp.Created && resp.Canceled:
		on.refusedLocked(resp.CancelReason)
	case resp.WatchId == clientv3.InvalidWatchID:
		// This is the stream's progress, which covers the watches that were open when it was sent.
		for w := range on.watchers {
			if w.open {
				w.progress = resp.Header.GetRevision()
				signal(w.ready)
			}
		}
	case w == nil:
		if resp.Created {
			on.cancelLocked(resp.WatchId)
		}
	case resp.Canceled || resp.CompactRevision != 0:
		on.dropLocked(w, errCancelled)
	default:
		if resp.Created && !w.open {
			w.open, w.openedAt = true, resp.Header.GetRevision()
		}
		// Without a namespace, the events may be an embedded server's own, which must not be written to.
		if namespace != "" {
			for _, event := range resp.Events {
				event.Kv.Key = event.Kv.Key[len(namespace):]
			}
		}
		if w.events = append(w.events, resp.Events...); !resp.Created && len(resp.Events) == 0 {
			w.progress = resp.Header.GetRevision()
		}
		signal(w.ready)
	}
}

// refusedLocked handles a refusal, which does not say of which watch. The usual reason is that the
// stream's auth token has expired. Its open watches are none the worse for that, and stay.
func (on *stream) refusedLocked(reason string) {
	on.retired = true
	for w := range on.watchers {
		if !w.open {
			on.dropLocked(w, fmt.Errorf("%w: %s", errNotOpened, reason))
		}
	}
}

// dropLocked ends a watch. One that is still opening is cancelled when etcd says that it is open.
func (on *stream) dropLocked(w *watcher, cause error) {
	if w.err != nil {
		return
	}
	w.err = cause
	signal(w.ready)
	delete(on.watchers, w)
	if on.byID[w.id] == w {
		delete(on.byID, w.id)
	}
	if len(on.watchers) == 0 {
		on.retired = true
		on.end(cause)
	} else if w.open {
		on.cancelLocked(w.id)
	}
}

func (on *stream) cancelLocked(id int64) {
	on.sendLocked(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}})
}

func (on *stream) sendLocked(request *pb.WatchRequest) {
	on.toSend = append(on.toSend, request)
	signal(on.work)
}
