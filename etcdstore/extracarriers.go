package etcdstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/sdk/store"
)

const (
	// crowdedCarrier is the number of keys at which a carrier takes no further transaction, if etcd
	// checks permissions. Checking a put against that many keys costs about as much as the put itself.
	crowdedCarrier = 64
	// extraLife is how much longer an extra carrier lasts than the first. When a client dies, its
	// marker therefore goes before its other claims, which operators then see as part of that loss.
	extraLife = time.Second
)

// reserve chooses the carrier for a transaction with n puts. The caller must call unreserve, once it
// has recorded the claims that were placed.
//
// For a user with a role, etcd checks each put against every key that its etcd lease has already, in
// the one loop that applies the writes of all clients. So where etcd has auth on, a lease with many
// claims spreads them over extra carriers.
func (all *carriers) reserve(ctx context.Context, n int) (*carrier, error) {
	all.mu.Lock()
	c := all.emptiestLocked()
	if c.keys >= crowdedCarrier {
		all.mu.Unlock()
		authOn, err := all.auth.ask(ctx)
		if err != nil {
			return nil, all.etcd.WrapError(err)
		}
		all.mu.Lock()
		if c = all.emptiestLocked(); authOn && c.keys >= crowdedCarrier {
			extra := &carrier{ready: newOutcome()}
			if all.tasks.startBrief(func(ctx context.Context) { all.prepareExtra(ctx, extra) }) {
				c, all.extra = extra, append(all.extra, extra)
			}
		}
	}
	c.keys, c.used = c.keys+n, true
	all.mu.Unlock()

	if err := c.ready.wait(ctx, all.etcd); err != nil {
		all.unreserve(c, n)
		return nil, err
	}
	return c, nil
}

func (all *carriers) unreserve(c *carrier, n int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	c.keys -= n
}

func (all *carriers) emptiestLocked() *carrier {
	best := all.first
	for _, c := range all.extra {
		if c.keys < best.keys {
			best = c
		}
	}
	return best
}

// prepareExtra makes c ready for keys, or else retires it.
func (all *carriers) prepareExtra(ctx context.Context, c *carrier) {
	err := all.grantExtra(ctx, c)
	if err != nil {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.retireLocked(c, false)
	}
	c.ready.finish(err)
}

// grantExtra gets c its etcd lease, and makes that last as long as any renewal has promised.
//
// A renewal may overtake the grant. Say that etcd grants c at 0 s and its reply takes until 3 s. A renewal
// at 2 s does not know c's id, and yet promises that every claim lasts a whole ttl from then, which is
// longer than c does. In that case c is renewed once before it takes a key.
func (all *carriers) grantExtra(ctx context.Context, c *carrier) error {
	granted, err := all.etcd.Grant(ctx, all.ttl+extraLife)
	if err != nil {
		return err
	}
	all.mu.Lock()
	c.id = granted.ID
	retired, missedRenewal := c.retired.Load(), c.missedRenewal
	if retired {
		all.retired[c.id] = false // It had no id to list when it was retired.
	}
	all.mu.Unlock()
	if !retired && missedRenewal {
		err = all.etcd.KeepAlive(ctx, c.id, all.ttl)
	}
	if retired || errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return errCarrierRetired
	}
	return all.etcd.WrapError(err)
}

// retireIdle retires and revokes the extra carriers that have had no key since the last call.
func (all *carriers) retireIdle() {
	all.mu.Lock()
	defer all.mu.Unlock()
	var idle []clientv3.LeaseID
	// Until a move has finished, it may have put keys on a carrier that have not been counted.
	moving := all.snapshotLocked().needsMove
	for _, c := range slices.Clone(all.extra) {
		if c.id != 0 && c.keys == 0 && !c.used && !moving {
			all.retireLocked(c, false)
			idle = append(idle, c.id)
		}
		c.used = false
	}
	if len(idle) > 0 {
		// A carrier that cannot be revoked expires by itself.
		all.tasks.startBrief(func(ctx context.Context) { _ = all.revoke(ctx, idle) })
	}
}

// authCheck finds out whether etcd has auth on, and remembers the answer.
type authCheck struct {
	etcd *conn.Conn
	// asking lets one caller ask at a time, so that the others can use its answer.
	asking *semaphore.Weighted
	answer atomic.Pointer[bool]
}

// ask reports true if etcd has auth on, or will not say.
func (a *authCheck) ask(ctx context.Context) (bool, error) {
	if a.etcd.Client.Username != "" || a.etcd.Client.Auth == nil {
		return true, nil
	}
	if err := a.asking.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer a.asking.Release(1)
	if known := a.answer.Load(); known != nil {
		return *known, nil
	}
	auth, err := conn.Hedged(ctx, a.etcd, a.etcd.Client.AuthStatus)
	// Before 3.6 only root may ask, and before 3.5 etcd has no such call.
	if err != nil && status.Code(err) != codes.Unimplemented && !errors.Is(a.etcd.WrapError(err), store.ErrRefused) {
		return false, err
	}
	on := err != nil || auth.Enabled
	a.answer.Store(&on)
	return on, nil
}
