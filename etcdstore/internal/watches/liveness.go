package watches

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/internal/retry"
)

const (
	// probePatience is how long a stream has to answer a probe. It doubles, twice at most, while new
	// streams answer none, so that a slow server is still heard.
	probePatience = 2 * time.Second
	// probePause lies between one probe's end and the next.
	probePause = time.Second
)

var (
	errSilent  = errors.New("the server has stopped answering")
	errStalled = errors.New("the member has stopped applying the cluster's changes")
)

// keepProbing ends a stream that would leave its watches without news. That costs the same however
// many watches there are.
//
// A frozen member, or a dead connection, answers no probe. A member whose disk hangs answers them,
// but stays at one revision while a linearizable read, which any member may answer, shows a later one.
func (st *stream) keepProbing(patience time.Duration) {
	var clusterAt, reachedBefore int64
	for {
		sent := time.Now()
		st.probe()
		if !retry.Sleep(st.ctx, patience) {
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

// probe opens a watch that nobody listens to. etcd may ignore a request for progress, and its gRPC
// proxy always does.
func (st *stream) probe() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.toCreate = append(st.toCreate, &Watch{Span: Span{Key: string(st.etcd.Keys)}})
	signal(st.work)
}
