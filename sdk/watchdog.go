package sdk

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	maxRenewalTime = 10 * time.Second
	// idleLeaseLife ends leases on unusual terms, which would otherwise pile up in a program
	// that computes its lease lengths.
	idleLeaseLife = time.Minute
)

// keepAlive renews the lease for as long as it is active. While no renewal has succeeded it
// starts more of them and lets the earlier ones run: that gets past one silent server, and
// still hears a slow one.
func (l *lease) keepAlive(granted time.Time) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	renewed := make(chan time.Time)
	auditDue := make(chan struct{}, 1)
	helpers.Go(func() { l.auditOn(auditDue) })
	helpers.Go(l.watchEvictions)

	next := time.NewTimer(time.Until(granted.Add(l.terms.interval)))
	defer next.Stop()
	for {
		select {
		case <-l.active.Done():
			return
		case <-next.C:
			if l.retireIfIdle() {
				return
			}
			helpers.Go(func() { l.renew(renewed) })
			next.Reset(min(l.terms.length/12, time.Second))
		case sent := <-renewed:
			next.Reset(time.Until(sent.Add(l.terms.interval)))
			select {
			case auditDue <- struct{}{}:
			default:
			}
		}
	}
}

func (l *lease) renew(renewed chan<- time.Time) {
	c := l.client
	ctx, cancel := context.WithTimeout(l.active, maxRenewalTime)
	defer cancel()
	// The store counts from some moment after this one, however late the reply is.
	sent := time.Now()
	err := l.remote.Renew(ctx)
	took := time.Since(sent)

	c.mu.Lock()
	ended := !l.live() && l.loss == nil
	deadline := sent.Add(l.terms.trusted())
	extends := err == nil && l.live() && deadline.After(l.deadline)
	if extends {
		l.setDeadline(deadline)
		l.expiry.Reset(time.Until(deadline))
	} else if errors.Is(err, store.ErrNoLease) {
		l.lose(lossRevoked)
	}
	c.mu.Unlock()
	if ended {
		return
	}

	c.report.later(func() {
		c.report.renewed(took, err)
		if !answered(err) {
			c.report.storeFailed("renew", err)
		}
	})
	if extends {
		select {
		case renewed <- sent:
		case <-l.active.Done():
		}
	}
}

func (l *lease) retireIfIdle() bool {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := len(l.claims) == 0 && l.terms != c.settings.terms() && time.Since(l.lastUsed) > idleLeaseLife
	if idle {
		l.deactivate()
	}
	return idle
}

func (l *lease) watchEvictions() {
	c := l.client
	notifier, ok := c.store.(store.Notifier)
	if !ok {
		return
	}
	watch := func(ctx context.Context) error {
		return notifier.WatchEvictions(ctx, l.remote.ID(), func(e store.Eviction) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if cl := l.claims[e.Claim.ID]; cl != nil {
				cl.lose(lossByEviction(&e))
			}
		})
	}
	for {
		// A refusal has been reported, and may be mended while the lease lives.
		if errors.Is(c.keepWatching(l.active, watch), store.ErrNoLease) {
			c.mu.Lock()
			l.lose(lossRevoked)
			c.mu.Unlock()
		}
		if !sleep(l.active, l.terms.interval) {
			return
		}
	}
}

func lossByEviction(e *store.Eviction) *Loss { return &Loss{LossEvicted, e.Error()} }
