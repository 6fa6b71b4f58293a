package watches

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

var (
	errNotOpened = errors.New("etcd: the watch was not opened")
	errCancelled = errors.New("etcd: the watch was cancelled, or fell behind a compaction")
)

// Span is one key or, if End is set, the keys from Key up to End.
type Span struct{ Key, End string }

// Folder is the span of the keys that begin with prefix.
func Folder(prefix string) Span { return Span{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

// Watch is one etcd watch, for one goroutine at a time. It must be closed.
type Watch struct {
	Span
	deletesOnly bool
	st          *stream
	// Ready is signalled when any of the fields below has changed, so that Take may have something new.
	Ready chan struct{}

	// The rest is guarded by st.mu.
	id int64
	// open says that the watch gets every event after the revision openedAt.
	open     bool
	openedAt int64
	events   []*clientv3.Event
	// progress is a revision up to which every event has arrived.
	progress int64
	err      error
}

func (w *Watch) createRequest(namespace string) *pb.WatchRequest {
	create := &pb.WatchCreateRequest{WatchId: w.id, Key: []byte(namespace + w.Key)}
	if w.End != "" {
		create.RangeEnd = []byte(namespace + w.End)
	}
	if w.deletesOnly {
		create.Filters = []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT}
	}
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}
}

// SignalOn replaces Ready, so that one goroutine can wait for any of several watches. The channel must have room
// for one signal.
func (w *Watch) SignalOn(ready chan struct{}) {
	w.st.mu.Lock()
	defer w.st.mu.Unlock()
	w.Ready = ready
}

// Close ends the watch. It may be called more than once.
func (w *Watch) Close() {
	w.st.mu.Lock()
	defer w.st.mu.Unlock()
	w.st.dropLocked(w, errCancelled)
}

// AwaitOpen waits for etcd to open the watch, and returns the revision after which it gets every event.
func (w *Watch) AwaitOpen(ctx context.Context) (int64, error) {
	for {
		w.st.mu.Lock()
		open, revision, err := w.open, w.openedAt, w.err
		w.st.mu.Unlock()
		if open {
			signal(w.Ready) // The signal that was taken may have been for events too.
			return revision, nil
		}
		if errors.Is(err, errNotOpened) {
			// The watch's error is the same for a missing permission and for an expired token. A read's error
			// tells them apart.
			if _, readErr := w.st.etcd.ReadWithTimeout(ctx, w.Key, clientv3.WithCountOnly()); errors.Is(readErr, store.ErrRefused) {
				return 0, readErr
			}
		}
		if err == nil {
			err = w.awaitReady(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
}

func (w *Watch) awaitReady(ctx context.Context) error {
	select {
	case <-w.Ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Next waits for the events of one or more whole revisions.
func (w *Watch) Next(ctx context.Context) ([]*clientv3.Event, error) {
	for {
		events, _, err := w.Take()
		if len(events) > 0 {
			return events, nil
		}
		if err == nil {
			err = w.awaitReady(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Take hands over the events that have arrived, without waiting. It also returns the revision up to which etcd has
// said that every event has arrived, and the error if the watch has ended since.
func (w *Watch) Take() (events []*clientv3.Event, progress int64, _ error) {
	w.st.mu.Lock()
	defer w.st.mu.Unlock()
	events, w.events = w.events, nil
	return events, w.progress, w.err
}

// AskForProgress asks etcd to say which revision the stream has reached. etcd may not answer.
func (w *Watch) AskForProgress() {
	w.st.mu.Lock()
	defer w.st.mu.Unlock()
	w.st.sendLocked(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
}
