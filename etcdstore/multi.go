package etcdstore

import (
	"context"
	"errors"
	"sync"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/sdk/store"
)

// maxGroupBytes bounds the claims that are placed together. Each of their keys is in the request five times.
const maxGroupBytes = conn.MaxTxnKeyBytes / 4

// errGroupInDoubt fails a put with followers that has met its own key, or a move. Both are rare, so the SDK is
// left to remove the claims and make new ones.
var errGroupInDoubt = errors.New("etcd: the claims of a multi-lock may have been written")

var _ store.MultiWriter = (*lease)(nil)

// MaxEnqueue leaves room for the transaction in which the claims' own is nested.
func (l *lease) MaxEnqueue() int { return maxGroup(l.etcd) }

func maxGroup(etcd *conn.Conn) int { return etcd.MaxOps() - 2 }

// EnqueueFree places all the claims or none. If a queue is not empty, etcd says which, and a second transaction
// places the claims before that one.
func (l *lease) EnqueueFree(ctx context.Context, claims []store.Claim) (placements []store.Placement, _ error) {
	w := l.newPut(ctx, claims[0], store.EnqueueOptions{IfEmpty: true})
	for i, size := 1, w.size(); i < len(claims) && size < maxGroupBytes; i++ {
		follower := &write{}
		l.assign(follower, claims[i], &w.outcome)
		w.followers, size = append(w.followers, follower), size+follower.size()
	}
	if err := l.committer.submit(w); err != nil || w.placement.Token == 0 {
		return nil, err
	}
	for put := range w.puts() {
		placements = append(placements, put.placement)
	}
	return placements, nil
}

func (l *lease) RemoveAll(ctx context.Context, claims []store.Claim) []error {
	errs, deletes := make([]error, len(claims)), make([]*write, len(claims))
	located := make([]*write, 0, len(claims))
	for i, c := range claims {
		if deletes[i], errs[i] = l.newDelete(ctx, c); errs[i] == nil {
			located = append(located, deletes[i])
		}
	}
	l.committer.writes.Submit(located...)
	// A delete that fails takes further requests, as when the lease has ended or etcd is full. Those go side by side.
	var failed sync.WaitGroup
	for i, c := range claims {
		if errs[i] != nil || deletes[i].wait(ctx, l.etcd) == nil {
			l.forgetIfGone(c, errs[i])
			continue
		}
		failed.Go(func() {
			errs[i] = l.awaitDelete(deletes[i], c.ID)
			l.forgetIfGone(c, errs[i])
		})
	}
	failed.Wait()
	return errs
}
