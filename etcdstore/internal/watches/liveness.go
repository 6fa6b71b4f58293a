package watches

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/internal/retry"
)

const (
	// probeTimeout is how long a stream has to answer a probe. While new streams answer nothing at all it doubles,
	// twice at most, so that a slow server is still heard.
	probeTimeout = 2 * time.Second
	// probePause is the time between the end of one probe and the next.
	probePause = time.Second
)

var (
	errSilent  = errors.New("the server has stopped answering")
	errStalled = errors.New("the member has stopped applying the cluster's changes")
)

// keepProbing ends the stream if its member has stopped reporting changes, which its watches could not tell from a
// quiet queue. That costs the same however many watches there are.
//
// A frozen member, or a dead connection, answers no probe. A member whose disk hangs answers them, but stays at
// one revision while a linearizable read, which any member may answer, shows a later one.
func (st *stream) keepProbing(timeout time.Duration) {
	var clusterAt, reachedBefore int64
	for {
		sent := time.Now()
		st.probe()
		if !retry.Sleep(st.ctx, timeout) {
			return
		}
		st.mu.Lock()
		heardAt, reached := st.heardAt, st.reached
		st.mu.Unlock()
		switch {
		case heardAt.Before(sent):
			st.end(errSilent)
		case reached < clusterAt && reached == reachedBefore:
			st.end(errStalled)
		}
		reachedBefore = reached

		// A read that fails says nothing about this member, and must not hold up the next probe for long.
		ctx, cancel := context.WithTimeout(st.ctx, probePause)
		if header, err := st.etcd.ReadHeader(ctx); err == nil {
			clusterAt = header.GetRevision()
		}
		<-ctx.Done()
		cancel()
	}
}

// probe makes the member answer, by opening a watch that nobody listens to. A request for progress would not do,
// because etcd may ignore it and its gRPC proxy always does.
func (st *stream) probe() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.toCreate = append(st.toCreate, &Watch{Span: Span{Key: string(st.etcd.Keys)}})
	signal(st.work)
}
