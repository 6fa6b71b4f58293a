package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/sdk/store"
)

const (
	// crowdedCarrier is the number of keys at which a carrier takes no further transaction, if etcd
	// checks permissions. Checking a put against that many costs about as much as the put itself.
	crowdedCarrier = 64
	// extraLife is how much longer an extra carrier lasts than the first. When a client dies, its
	// marker therefore goes before its other claims, which operators then see as part of that loss.
	extraLife = time.Second
)

var errMoved = errors.New("etcd: the claims are moving to another etcd lease")

// carrier is an etcd lease that some of a lease's keys are attached to.
//
// A lease starts with one, which has its marker. For a user with a role, etcd checks each put
// against every key that its etcd lease has already, in the one loop that applies the writes of
// all clients. So where etcd has auth on, a lease with many claims spreads them over extra carriers.
type carrier struct {
	// ready is closed when the carrier may take keys, or err says why not.
	ready chan struct{}
	err   error

	// Guarded by lease.mu. id is zero until etcd has granted it, and does not change afterwards.
	id clientv3.LeaseID
	// keys counts the claims that are known to be on it, and the puts that are on their way.
	keys int
	// used says that a put has chosen it since the last renewal.
	used bool
	// former says that it is no longer renewed, so that no claim on it may be reported as placed.
	former bool
}

func grantedCarrier(id clientv3.LeaseID) *carrier {
	c := &carrier{id: id, ready: make(chan struct{})}
	close(c.ready)
	return c
}

// carriers are those of one lease. They are guarded by lease.mu.
type carriers struct {
	first *carrier
	extra []*carrier
	// former have yet to be revoked, and may still have keys.
	former []clientv3.LeaseID
	// term is a raft term that had begun before any of the live carriers was asked for.
	term uint64
	// strandings counts the times that a carrier became former with claims on it, and rescued says
	// up to which of those the claims have been moved off.
	strandings, rescued int
	// renewals counts the renewals that have begun.
	renewals int
}

// live returns the carrier with this id, unless it is a former one.
func (all *carriers) live(id clientv3.LeaseID) *carrier {
	if all.first.id == id {
		return all.first
	}
	if i := slices.IndexFunc(all.extra, func(c *carrier) bool { return c.id == id }); i >= 0 && id != 0 {
		return all.extra[i]
	}
	return nil
}

// extraIDs leaves out the carriers that etcd has yet to grant.
func (all *carriers) extraIDs() (ids []clientv3.LeaseID) {
	for _, c := range all.extra {
		if c.id != 0 {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// retire makes a carrier former.
func (all *carriers) retire(c *carrier) {
	if c.former {
		return
	}
	c.former = true
	all.extra = slices.DeleteFunc(all.extra, func(other *carrier) bool { return other == c })
	if c.id != 0 {
		all.former = append(all.former, c.id)
	}
}

// strand retires a carrier that may have claims on it, which a move must then take off.
func (all *carriers) strand(c *carrier) {
	if !c.former {
		all.retire(c)
		all.strandings++
	}
}

func (all *carriers) settled() bool { return all.strandings == all.rescued }

// retireIdle retires the extra carriers that have had no key since the last call.
func (all *carriers) retireIdle() (idle []clientv3.LeaseID) {
	for _, c := range slices.Clone(all.extra) {
		// During a move, a carrier may have keys that have not been counted yet.
		if c.id != 0 && c.keys == 0 && !c.used && all.settled() {
			all.retire(c)
			idle = append(idle, c.id)
		}
		c.used = false
	}
	return idle
}

func (all *carriers) emptiest() *carrier {
	best := all.first
	for _, c := range all.extra {
		if c.keys < best.keys {
			best = c
		}
	}
	return best
}

// reserve chooses the carrier for a transaction with n puts. The caller must unreserve it, once it
// has counted the claims that landed.
func (l *lease) reserve(ctx context.Context, n int) (*carrier, error) {
	l.mu.Lock()
	c := l.carriers.emptiest()
	if c.keys >= crowdedCarrier {
		l.mu.Unlock()
		checked, err := l.checksPermissions(ctx)
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		if c = l.carriers.emptiest(); checked && c.keys >= crowdedCarrier && !l.closed {
			c = l.addCarrierLocked()
		}
	}
	c.keys, c.used = c.keys+n, true
	l.mu.Unlock()

	var err error
	select {
	case <-c.ready:
		err = c.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		l.unreserve(c, n)
		return nil, err
	}
	return c, nil
}

func (l *lease) unreserve(c *carrier, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.keys -= n
}

func (l *lease) addCarrierLocked() *carrier {
	c, renewals := &carrier{ready: make(chan struct{})}, l.carriers.renewals
	l.carriers.extra = append(l.carriers.extra, c)
	l.choreLocked(func(ctx context.Context) {
		defer close(c.ready)
		if c.err = l.grantExtra(ctx, c, renewals); c.err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.carriers.retire(c)
		}
	})
	return c
}

// grantExtra makes c last as long as any renewal of the lease has promised. A renewal that began
// while the grant was on its way did not know of c, and counts from a later moment than the grant
// does. In that case c is renewed once before it takes a key.
func (l *lease) grantExtra(ctx context.Context, c *carrier, renewalsBefore int) error {
	granted, err := l.store.etcd.Grant(ctx, l.ttl+extraLife)
	if err != nil {
		return err
	}
	l.mu.Lock()
	c.id = granted.ID
	former, overtaken := c.former, l.carriers.renewals != renewalsBefore
	if former {
		l.carriers.former = append(l.carriers.former, c.id)
	}
	l.mu.Unlock()
	if former {
		return errMoved
	}
	if overtaken {
		err = l.store.etcd.KeepAlive(ctx, c.id, l.ttl)
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return errMoved
	}
	return err
}

// checksPermissions reports whether etcd has auth on, or will not say. It asks once for each term.
func (l *lease) checksPermissions(ctx context.Context) (bool, error) {
	s := l.store
	if s.etcd.Client.Username != "" || s.etcd.Client.Auth == nil {
		return true, nil
	}
	select {
	case l.askingAuth <- struct{}{}:
		defer func() { <-l.askingAuth }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if known := l.authOn.Load(); known != nil {
		return *known, nil
	}
	auth, err := conn.Hedged(ctx, s.etcd, s.etcd.Client.AuthStatus)
	// Before 3.6 only root may ask, and before 3.5 nobody.
	if err != nil && status.Code(err) != codes.Unimplemented && !errors.Is(s.etcd.WrapError(err), store.ErrRefused) {
		return false, err
	}
	on := err != nil || auth.Enabled
	l.authOn.Store(&on)
	return on, nil
}

// explainVia is explain for a write to the carrier on, which may have gone. The lease ends with its
// first carrier only. Claims that went with an extra one are found missing by the next audit.
func (l *lease) explainVia(on *carrier, err error) error {
	if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return l.store.etcd.WrapError(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if on == l.carriers.first {
		return fmt.Errorf("lease %s: %w", l.ID(), store.ErrNoLease)
	}
	l.carriers.strand(on)
	return errMoved
}

// revokeFormer revokes carriers from which every known claim is off. That takes along the puts
// that arrived late.
func (l *lease) revokeFormer(ctx context.Context, ids []clientv3.LeaseID) error {
	if err := l.store.etcd.Revoke(ctx, ids...); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.carriers.former = slices.DeleteFunc(l.carriers.former, func(id clientv3.LeaseID) bool { return slices.Contains(ids, id) })
	return nil
}
