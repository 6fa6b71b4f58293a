package etcdstore

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// firstHedge is how long a call may go unanswered before it is also sent to another member.
const firstHedge = 300 * time.Millisecond

// hedged makes a call that is safe to repeat, and returns the first answer. The client deals
// calls out to its endpoints in turn, frozen ones included, so without this a sequence of calls
// could meet the same frozen member on every try.
func hedged[R any](ctx context.Context, s *Store, call func(context.Context) (R, error)) (R, error) {
	return hedgedAfter(ctx, s, firstHedge, call)
}

func hedgedAfter[R any](ctx context.Context, s *Store, delay time.Duration, call func(context.Context) (R, error)) (R, error) {
	if !s.severalEndpoints() {
		return call(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		other    R
		otherErr error
		overtook bool
	)
	ended := make(chan struct{})
	hedge := time.AfterFunc(delay, func() {
		defer close(ended)
		other, otherErr = hedgedAfter(ctx, s, 2*delay, call)
		overtook = ctx.Err() == nil
		cancel()
	})
	result, err := call(ctx)
	if !hedge.Stop() {
		cancel()
		if <-ended; err != nil && overtook {
			return other, otherErr
		}
	}
	return result, err
}

func (s *Store) severalEndpoints() bool {
	return s.client.ActiveConnection() != nil && len(s.client.Endpoints()) > 1
}

func (s *Store) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return hedged(ctx, s, func(ctx context.Context) (*clientv3.GetResponse, error) { return s.client.Get(ctx, key, opts...) })
}

// txn is for a transaction that does no harm if it is carried out twice.
func (s *Store) txn(ctx context.Context, guards []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return hedged(ctx, s, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(guards...).Then(then...).Else(otherwise...).Commit()
	})
}

func (s *Store) timeToLive(ctx context.Context, id clientv3.LeaseID, opts ...clientv3.LeaseOption) (*clientv3.LeaseTimeToLiveResponse, error) {
	return hedged(ctx, s, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return s.client.TimeToLive(ctx, id, opts...)
	})
}
