package etcdstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/internal/batch"
	"github.com/coco/coco/sdk/store"
)

const (
	// maxLoneReads is how many reads may be in flight by themselves. Further ones share transactions.
	maxLoneReads = 16
	// readTimeout bounds a read whose caller sets no deadline, as a watch's does not.
	readTimeout = 5 * time.Second
)

// errReadAlone says that etcd refused a transaction of reads, perhaps because of only one of them.
var errReadAlone = errors.New("read it alone")

// reads keeps a herd of readers, such as thousands of watches that reopen at once, from sending
// etcd a request each.
type reads struct {
	lone   atomic.Int64
	shared *batch.Pipeline[*read]
}

// read is one range that waits for a transaction.
type read struct {
	ctx context.Context
	op  clientv3.Op

	done chan struct{}
	resp *clientv3.GetResponse
	err  error
}

func (s *Store) newReadPipeline() *batch.Pipeline[*read] {
	return batch.New(batch.Config[*read]{
		Room: func() int { return int(s.maxOps.Load()) }, Cost: func(*read) int { return 1 }, Pace: txnPace, Send: s.sendReads,
	})
}

// read is get for a range at the present revision, of which many may be asked for at once.
func (s *Store) read(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if s.reads.lone.Add(1) <= maxLoneReads {
		defer s.reads.lone.Add(-1)
		return s.get(ctx, key, opts...)
	}
	s.reads.lone.Add(-1)
	r := &read{ctx: ctx, op: clientv3.OpGet(key, opts...), done: make(chan struct{})}
	s.reads.shared.Submit(r)
	select {
	case <-r.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if errors.Is(r.err, errReadAlone) {
		return s.get(ctx, key, opts...)
	}
	return r.resp, r.err
}

// readWithin is read with a time-out, and with its error explained.
func (s *Store) readWithin(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	resp, err := s.read(ctx, key, opts...)
	return resp, s.explain(err)
}

func (s *Store) sendReads(ctx context.Context, all []*read) (answered bool) {
	var wanted []*read
	var ops []clientv3.Op
	for _, r := range all {
		if r.ctx.Err() == nil {
			wanted, ops = append(wanted, r), append(ops, r.op)
		}
	}
	if len(wanted) == 0 {
		return false
	}
	// The transaction ends when its last reader has left, so that it does not outlive them all.
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var left atomic.Int64
	for _, r := range wanted {
		defer context.AfterFunc(r.ctx, func() {
			if left.Add(1) == int64(len(wanted)) {
				cancel()
			}
		})()
	}

	resp, err := s.txn(ctx, nil, ops)
	if s.shrinkAfter(err, len(ops)) {
		s.reads.shared.Resubmit(wanted)
		return false
	}
	if err != nil && errors.Is(s.explain(err), store.ErrRefused) {
		err = errReadAlone
	}
	for i, r := range wanted {
		if r.err = err; err == nil {
			r.resp = (*clientv3.GetResponse)(resp.Responses[i].GetResponseRange())
			r.resp.Header = resp.Header
		}
		close(r.done)
	}
	return err == nil
}
