// Package etcdstore keeps Coco's locks, semaphores and latches in etcd 3.4 or newer.
//
// It touches only keys under its prefix, so a role that may read and write that prefix is
// enough. It never compacts: the cluster must do that itself, or its database fills up.
package etcdstore

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// DefaultPrefix is where keys go without [WithPrefix].
const DefaultPrefix = "/coco/"

const maxPrefixBytes = 1024

// Store is a [store.Store] on etcd. Give it to [sdk.New].
type Store struct {
	client *clientv3.Client
	keys   layout
	// maxOps is the most operations that the server is thought to take in a transaction.
	maxOps atomic.Int64
	// redialedAt is when the connection's back-off was last cut short, in Unix nanoseconds.
	redialedAt atomic.Int64
	// wrappedRoot is the root as the client's wrapped Watcher passes it on, once that is known.
	wrappedRoot atomic.Pointer[string]
	streams     streams
	spares      spareWatches
	reads       reads
	runLeases   runLeases
	sweeps      sweepSchedule
}

var _ interface {
	store.Store
	store.Notifier
	store.SelfChecker
	store.TurnWaiter
} = (*Store)(nil)

// Option adjusts [New].
type Option func(*options)

type options struct{ prefix string }

// WithPrefix puts the store's keys under prefix, which may not be empty or contain "@/". Stores
// with different prefixes share nothing, even when one prefix begins with the other.
func WithPrefix(prefix string) Option { return func(o *options) { o.prefix = prefix } }

// New returns a store on c, and makes no call to etcd. The caller owns c, and closes it after
// the SDK clients that use the store.
func New(c *clientv3.Client, opts ...Option) (*Store, error) {
	o := options{prefix: DefaultPrefix}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalid("create the store", "an option is nil")
		}
		opt(&o)
	}
	switch {
	case c == nil || c.KV == nil || c.Lease == nil || c.Watcher == nil:
		return nil, invalid("create the store", "the etcd client is nil or incomplete")
	case o.prefix == "" || len(o.prefix) > maxPrefixBytes:
		return nil, invalid("create the store", fmt.Sprintf("the prefix must have 1 to %d bytes", maxPrefixBytes))
	case strings.Contains(o.prefix, rootMark):
		return nil, invalid("create the store", fmt.Sprintf("the prefix %q contains %q, which is reserved", o.prefix, rootMark))
	}
	s := &Store{client: c, keys: layout(o.prefix + rootMark)}
	s.maxOps.Store(defaultMaxOps)
	s.reads.shared = s.newReadPipeline()
	return s, nil
}

func invalid(op, problem string) error {
	return fmt.Errorf("etcdstore: %s: %w: %s", op, sdk.ErrInvalidArgument, problem)
}

// Fence returns a comparison that is true only while h's claim is in etcd. A transaction on the
// same cluster that has it in its If never commits after the next holder has entered, even if
// this process was frozen in between. It fails once h is lost or its release has begun.
func Fence(h *sdk.Hold) (clientv3.Cmp, error) {
	claim, err := h.FenceClaim()
	if err != nil {
		return neverTrue(), err
	}
	if !strings.Contains(claim.Key, rootMark+queueDir) {
		return neverTrue(), invalid("fence "+claim.Resource.String(), "the hold is not from an etcd store")
	}
	return createdAt(claim.Key, revisionOf(claim.Token)), nil
}

// neverTrue keeps a write out even if its caller ignores Fence's error.
func neverTrue() clientv3.Cmp { return createdAt(rootMark, -1) }

// Ping makes a linearizable read under the prefix.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.get(ctx, string(s.keys), clientv3.WithCountOnly())
	return s.explain(err)
}

// Queue implements [store.Store].
func (s *Store) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	resp, err := s.read(ctx, s.keys.queue(r), clientv3.WithPrefix())
	if err != nil {
		return store.Queue{}, s.explain(err)
	}
	return decodeQueue(r, resp.Kvs, resp.Header.Revision), nil
}

// Owners implements [store.Store].
func (s *Store) Owners(ctx context.Context, leases []store.LeaseID) (map[store.LeaseID]store.Owner, error) {
	keys := make([]string, len(leases))
	for i, id := range leases {
		keys[i] = s.keys.marker(id)
	}
	markers, err := s.getAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	owners := make(map[store.LeaseID]store.Owner, len(leases))
	for i, kv := range markers {
		if kv == nil {
			continue
		}
		if r, err := decodeRecord[leaseRecord](kv); err == nil {
			owners[leases[i]] = r.Owner
		}
	}
	return owners, nil
}
