package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

// errCarrierRetired tells the caller to try again, which will be on another carrier.
var errCarrierRetired = errors.New("etcd: the claims are moving to another etcd lease")

// carrier is an etcd lease that some of a lease's keys are attached to.
//
// A lease starts with one, its first carrier, which has the marker. It may get extra carriers, which have
// only claims (see [carriers.reserve]). A carrier is live until it is retired. A retired carrier is not
// renewed and takes no more claims, and it is revoked once a move has taken its keys off (see [mover]).
type carrier struct {
	// ready finishes when an extra carrier may take keys. A first carrier is ready from the start.
	ready outcome
	// term, on a first carrier, is a raft term that had begun before it or any of its extra carriers was asked for.
	term uint64
	// lowTerm, on a first carrier, is the last raft term below term that a renewal has seen, or zero.
	lowTerm atomic.Uint64
	// retired is set under carriers.mu, and is never cleared.
	retired atomic.Bool

	// The rest is guarded by carriers.mu. id is zero until etcd has granted it, and does not change afterwards.
	id clientv3.LeaseID
	// keys counts the claims that are known to be on the carrier, and the puts that are on their way to it.
	keys int
	// used says that a put has chosen the carrier since the last renewal.
	used bool
	// missedRenewal says that a renewal began before the carrier had an id, and so left it out.
	missedRenewal bool
}

func newFirstCarrier(id clientv3.LeaseID, term uint64) *carrier {
	c := &carrier{id: id, term: term, ready: newOutcome()}
	c.ready.finish(nil)
	return c
}

// carriers keeps track of one lease's carriers.
type carriers struct {
	*leaseBase
	auth authCheck

	mu    sync.Mutex
	first *carrier
	extra []*carrier
	// retired has the retired carriers that have yet to be revoked, and says of each whether it may have keys
	// that a move must take off first.
	retired map[clientv3.LeaseID]bool
}

// carrierSnapshot is a lease's carriers at one moment.
type carrierSnapshot struct {
	first *carrier
	// extra leaves out the carriers that etcd has yet to grant.
	extra, retired []clientv3.LeaseID
	needsMove      bool
}

func (all *carriers) snapshot() carrierSnapshot {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.snapshotLocked()
}

func (all *carriers) snapshotLocked() carrierSnapshot {
	now := carrierSnapshot{first: all.first}
	for id, mayHaveKeys := range all.retired {
		now.retired, now.needsMove = append(now.retired, id), now.needsMove || mayHaveKeys
	}
	for _, c := range all.extra {
		if c.id != 0 {
			now.extra = append(now.extra, c.id)
		}
	}
	return now
}

// beginRenewal returns the carriers that a renewal must keep alive. It marks those that are still being
// granted, which then renew themselves (see grantExtra).
func (all *carriers) beginRenewal() carrierSnapshot {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range all.extra {
		c.missedRenewal = c.id == 0
	}
	return all.snapshotLocked()
}

// live returns the live carrier with this id, or nil.
func (all *carriers) live(id clientv3.LeaseID) *carrier {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.first.id == id {
		return all.first
	}
	if i := slices.IndexFunc(all.extra, func(c *carrier) bool { return c.id == id }); i >= 0 && id != 0 {
		return all.extra[i]
	}
	return nil
}

// isOnRetired reports whether kv, which may be nil, is attached to a retired carrier.
func (all *carriers) isOnRetired(kv *mvccpb.KeyValue) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	_, retired := all.retired[clientv3.LeaseID(kv.GetLease())]
	return retired
}

// recount counts one claim on to instead of on from. Either may be nil. If to is retired, it changes
// nothing and reports false. The check and the count are one step, so that retireIdle cannot take a
// carrier for empty just as a claim is recorded on it.
func (all *carriers) recount(from, to *carrier) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if to != nil {
		if to.retired.Load() {
			return false
		}
		to.keys++
	}
	if from != nil {
		from.keys--
	}
	return true
}

// retireLocked retires c unless it is retired already. If c may have keys, a move must follow.
func (all *carriers) retireLocked(c *carrier, mayHaveKeys bool) {
	if c.retired.Swap(true) {
		return
	}
	all.extra = slices.DeleteFunc(all.extra, func(other *carrier) bool { return other == c })
	if c.id != 0 {
		all.retired[c.id] = mayHaveKeys
	}
}

// replace retires every carrier, and makes first the only live one.
func (all *carriers) replace(first *carrier) {
	all.auth.answer.Store(nil) // etcd is asked again in each raft term.
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range append(slices.Clone(all.extra), all.first) {
		all.retireLocked(c, true)
	}
	all.first = first
}

// notFound handles etcd's answer that it does not know c, and returns the error for a put on c.
//
// If c is the first carrier, the lease has ended. Any other is only retired. A move then takes off the claims
// that are still there, as they are if a deposed leader gave the answer, and the SDK's audit finds the rest missing.
func (all *carriers) notFound(c *carrier) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if c == all.first {
		return fmt.Errorf("lease %s: %w", all.id, store.ErrNoLease)
	}
	all.retireLocked(c, true)
	return errCarrierRetired
}

// handlePutError returns the store contract's error for a failed transaction that put keys on c.
func (all *carriers) handlePutError(c *carrier, err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return all.notFound(c)
	}
	return all.etcd.WrapError(err)
}

// revoke revokes retired carriers that no longer have any known claim. That also removes the claims of
// puts that reached them late.
func (all *carriers) revoke(ctx context.Context, ids []clientv3.LeaseID) error {
	if err := all.etcd.Revoke(ctx, ids...); err != nil {
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, id := range ids {
		delete(all.retired, id)
	}
	return nil
}
