package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// mortalLease is the default, which a shrunken run cuts to a few seconds.
func (p plan) mortalLease() time.Duration { return max(p.timed(defaultLease), 3*time.Second) }

// mortal is a client that can die. For the server there is no difference between the loss of the
// client's machine and a relay that is frozen.
type mortal struct {
	*sdk.Client
	link *relay
	// lastLock is the name of the lock that the client took last.
	lastLock string
	holds    []*sdk.Hold
}

func (s *scene) newMortal(ctx context.Context, locks int) (m *mortal, err error) {
	m = &mortal{lastLock: freshName("last")}
	if m.Client, m.link, err = s.distantClient(0, sdk.WithLease(s.mortalLease())); err != nil {
		return nil, err
	}
	if m.holds, _, err = takeMany(ctx, m.Client, locks-1); err != nil {
		return nil, err
	}
	last, err := m.Lock(m.lastLock).Acquire(ctx)
	if err != nil {
		return nil, err
	}
	m.holds = append(m.holds, last)
	// Close would otherwise give the holds some seconds to be released.
	s.done.add(func() {
		_, _ = spread(len(m.holds), 256, func(i int) error {
			_ = m.holds[i].Release()
			return nil
		})
	})
	return m, nil
}

// succeed kills m, and returns how long another client then waits for its last lock.
func (s *scene) succeed(ctx context.Context, m *mortal) (blocked time.Duration, err error) {
	successor, err := s.clientAt(s.address())
	if err != nil {
		return 0, err
	}
	// The thaw lets the client close without waiting for its time-outs.
	s.done.add(m.link.Freeze())
	died := time.Now()
	var overlap error
	err = lockCycle(successor)(ctx, m.lastLock, func() {
		if m.holds[len(m.holds)-1].Err() == nil {
			overlap = errOverlap
		}
	})
	return time.Since(died), cmp.Or(overlap, err, successor.Close())
}

// outliveDeadClient says how a bystander fares from the death of a client with many locks until they
// are free. It fails unless operators then see one loss, and no claim.
func (s *scene) outliveDeadClient(ctx context.Context, locks int) (string, error) {
	m, err := s.newMortal(ctx, locks)
	if err != nil {
		return "", err
	}
	var blocked time.Duration
	bystander, err := s.bystand(func() (err error) {
		if blocked, err = s.succeed(ctx, m); err != nil {
			return err
		}
		// A store may clear up in steps, after it has let the successor in.
		return pause(ctx, s.timed(3*time.Second))
	})
	if err != nil {
		return bystander, err
	}
	seen, err := s.inspectUntil(ctx, func(c census) bool { return len(c.claims) == 0 && len(c.leases) == 0 })
	if err == nil && len(seen.losses) != 1 {
		err = fmt.Errorf("one dead client shows as %d losses", len(seen.losses))
	}
	return fmt.Sprintf("%s; a successor waited %s s", bystander, figure(blocked.Seconds())), err
}

// census is what an inspection has shown so far.
type census struct {
	claims         map[store.Slot]bool
	leases, losses map[store.LeaseID]bool
}

// inspectUntil follows the store on a new connection, until it has recalled the past and enough is true.
func (s *scene) inspectUntil(ctx context.Context, enough func(census) bool) (census, error) {
	c := census{map[store.Slot]bool{}, map[store.LeaseID]bool{}, map[store.LeaseID]bool{}}
	st, err := s.openStore(s.address(), &s.done)
	if err != nil {
		return c, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := false
	err = st.Inspect(ctx, func(u store.Update) {
		if u.Reset {
			clear(c.claims)
			clear(c.leases)
			clear(c.losses)
		}
		apply(c.claims, u.Claims, func(claim store.Claim) store.Slot { return claim.Slot() })
		apply(c.leases, u.Leases, func(lease store.LeaseInfo) store.LeaseID { return lease.ID })
		apply(c.losses, u.Losses, func(loss store.Loss) store.LeaseID { return loss.ID })
		if !u.Recalling && enough(c) {
			done = true
			stop()
		}
	})
	if done {
		return c, nil
	}
	return c, fmt.Errorf("with %d claims, %d leases and %d losses in the store: %w", len(c.claims), len(c.leases), len(c.losses), err)
}

func apply[K comparable, V any](set map[K]bool, delta store.Delta[K, V], key func(V) K) {
	for _, gone := range delta.Gone {
		delete(set, gone)
	}
	for _, put := range delta.Put {
		set[key(put)] = true
	}
}
