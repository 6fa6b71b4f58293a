package sdk

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/coco/coco/sdk/store"
)

var (
	errSlowGrant = errors.New("granting a lease took longer than the lease lasts")

	lossUnrenewed = &Loss{LossUnrenewed, "its lease could not be renewed in time"}
	lossRevoked   = &Loss{LossRevoked, "its lease expired or was revoked in the store"}
	lossRemoved   = &Loss{LossRemoved, "its claim was removed from the store"}
)

// lease is a store lease and the claims on it. One goroutine, run, takes it through its life.
type lease struct {
	client *Client
	terms  leaseTerms
	// ready is closed once remote or grantErr is set.
	ready    chan struct{}
	remote   store.Lease
	grantErr error
	// active ends when the lease is no longer renewed.
	active    context.Context
	endActive context.CancelFunc

	// Guarded by client.mu.
	// wallDeadline is deadline without its monotonic reading.
	deadline, wallDeadline time.Time
	expiry                 *time.Timer
	loss                   *Loss
	lostAt                 time.Time
	// abandoned says that the client closed over a hold on this lease.
	abandoned bool
	claims    map[store.ClaimID]*claim
	lastID    store.ClaimID
	lastUsed  time.Time
	suspects  suspects
}

// leaseFor returns a lease that is live for as long as the caller keeps holding mu. It may give
// up mu meanwhile.
func (k *call) leaseFor(terms leaseTerms) (*lease, error) {
	c := k.client
	for {
		if err := k.stopped(); err != nil {
			return nil, err
		}
		if l := c.current[terms]; l != nil && l.remote != nil && l.live() {
			return l, nil
		}
		c.mu.Unlock()
		err := k.try(opGrant, func(ctx context.Context) error { return c.awaitGrant(ctx, terms) })
		c.mu.Lock()
		if err != nil {
			return nil, err
		}
	}
}

// awaitGrant shares one grant among all the calls that need it.
func (c *Client) awaitGrant(ctx context.Context, terms leaseTerms) error {
	c.mu.Lock()
	l := c.current[terms]
	if l == nil {
		if c.phase == closing {
			c.mu.Unlock()
			return ErrClosed
		}
		l = &lease{client: c, terms: terms, ready: make(chan struct{}), claims: map[store.ClaimID]*claim{}}
		l.active, l.endActive = context.WithCancel(c.life)
		c.current[terms] = l
		timeout := attemptTimeout(c.grantFailures)
		c.spawn(func() { l.run(timeout) })
	}
	earlier := c.grantErr
	c.mu.Unlock()
	select {
	case <-l.ready:
		return l.grantErr
	case <-ctx.Done():
		// The grant before this one can say why there is no answer.
		if earlier != nil && !errors.Is(earlier, store.ErrRefused) {
			return earlier
		}
		return ctx.Err()
	}
}

func (l *lease) run(grantTimeout time.Duration) {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(l.client.life, grantTimeout)
	remote, err := l.client.store.Grant(ctx, l.client.owner, l.terms.length)
	cancel()
	l.granted(remote, sent, err)
	if err == nil {
		l.keepAlive(sent)
		l.close()
	}
}

func (l *lease) granted(remote store.Lease, sent time.Time, err error) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(l.ready)
	if err == nil {
		l.remote, l.lastUsed = remote, sent
		l.setDeadline(sent.Add(l.terms.trusted()))
		c.leases[remote.ID()] = l
		if !time.Now().Before(l.deadline) {
			err = errSlowGrant
		} else if c.hasStopped() {
			err = ErrClosed
		}
	}
	if err != nil {
		if answered(err) {
			// A lease that ended while it was being set up is a failure like any other.
			err = errSlowGrant
		}
		l.grantErr, c.grantErr = err, err
		c.grantFailures++
		l.deactivate()
		return
	}
	c.grantFailures, c.grantErr = 0, nil
	l.expiry = time.AfterFunc(time.Until(l.deadline), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		l.live()
	})
}

// setDeadline needs client.mu.
func (l *lease) setDeadline(at time.Time) { l.deadline, l.wallDeadline = at, at.Round(0) }

// live reads the clock rather than trusting the timer, which is late in a process that was
// frozen. It, lose and deactivate need client.mu.
func (l *lease) live() bool {
	// The monotonic clock stands still while a machine is suspended, and the wall clock does not.
	if now := time.Now(); l.active.Err() == nil && (!now.Before(l.deadline) || !now.Before(l.wallDeadline)) {
		l.lose(lossUnrenewed)
	}
	return l.active.Err() == nil
}

func (l *lease) lose(loss *Loss) {
	if l.active.Err() != nil {
		return
	}
	l.loss, l.lostAt = loss, time.Now()
	l.deactivate()
	for _, cl := range l.claims {
		cl.lose(loss)
	}
	report := &l.client.report
	report.later(func() {
		report.warn("lease lost", slog.String("lease", l.remote.ID().String()), slog.String("reason", string(loss.Reason)))
	})
}

func (l *lease) deactivate() {
	l.endActive()
	if l.expiry != nil {
		l.expiry.Stop()
	}
	if c := l.client; c.current[l.terms] == l {
		delete(c.current, l.terms)
		c.progressed()
	}
}

// close ends the lease in the store. A lost one may live on there, through a late renewal or a
// new leader, and would block others for a whole lease more.
func (l *lease) close() {
	c := l.client
	how := l.ending()
	err := c.persist(c.life, "close", func(ctx context.Context) error { return l.remote.Close(ctx, how) })
	if !answered(err) {
		c.report.later(func() {
			c.report.warn("a lease could not be ended, and will expire",
				slog.String("lease", l.remote.ID().String()), slog.String("error", err.Error()))
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range l.claims {
		cl.forget()
	}
	delete(c.leases, l.remote.ID())
	c.progressed()
}

// ending waits until the lease may be closed, and says how.
func (l *lease) ending() store.Ending {
	c := l.client
	c.mu.Lock()
	loss, marginEnd := l.loss, l.lostAt.Add(l.terms.margin())
	c.mu.Unlock()
	if loss != nil {
		select {
		case <-time.After(time.Until(marginEnd)):
		case <-c.stopped:
		}
	}

	c.mu.Lock()
	abandoned := l.abandoned
	for _, cl := range l.claims {
		if cl.state == held {
			cl.stopRunning()
		}
	}
	c.mu.Unlock()
	switch {
	case abandoned:
		// The lease stays, so the claims of its waiters must go one by one.
		c.waitFor(c.life, func() bool {
			for _, cl := range l.claims {
				if cl.state != held {
					return false
				}
			}
			return true
		})
		return store.Abandoned
	case loss != nil:
		return store.Lost
	}
	return store.Clean
}
