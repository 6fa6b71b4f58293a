package etcdstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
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
func (on *stream) keepProbing(patience time.Duration) {
	var clusterAt, reachedBefore int64
	for {
		sent := time.Now()
		on.probe()
		if !sleep(on.ctx, patience) {
			return
		}
		on.mu.Lock()
		heardAt, reached := on.heardAt, on.reached
		on.mu.Unlock()
		switch {
		case heardAt.Before(sent):
			on.end(errSilent)
		case reached < clusterAt && reached == reachedBefore:
			on.end(errStalled)
		}
		reachedBefore = reached

		// A read that fails says nothing about this member, and must not hold up the next probe for long.
		ctx, cancel := context.WithTimeout(on.ctx, probePause)
		if read, err := on.store.get(ctx, string(on.store.keys), clientv3.WithCountOnly()); err == nil {
			clusterAt = read.Header.GetRevision()
		}
		<-ctx.Done()
		cancel()
	}
}

// probe opens a watch that nobody listens to. etcd may ignore a request for progress, and its gRPC
// proxy always does.
func (on *stream) probe() {
	on.mu.Lock()
	defer on.mu.Unlock()
	on.toCreate = append(on.toCreate, &watcher{span: span{key: string(on.store.keys)}})
	signal(on.work)
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
