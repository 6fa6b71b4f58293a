package sdk

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/internal/leasing"
	"github.com/coco/coco/sdk/store"
)

const (
	// auditTimePerClaim is added to the time that one request to the store may take.
	auditTimePerClaim = 100 * time.Microsecond
	// idleLeaseLife ends leases on unusual terms, which would otherwise pile up in a program
	// that computes its lease lengths.
	idleLeaseLife = time.Minute
)

func (l *lease) auditAfterEach(renewed <-chan struct{}) {
	c := l.client
	for {
		select {
		case <-renewed:
		case <-l.active.Done():
			return
		}
		c.mu.Lock()
		claims := len(l.claims)
		if claims == 0 && l.terms != c.settings.terms() && time.Since(l.lastUsed) > idleLeaseLife {
			l.deactivateLocked()
		}
		c.mu.Unlock()
		// A failure has been reported, and the next renewal brings another audit.
		l.loseBy(c.persist(l.active, "audit", time.Duration(claims)*auditTimePerClaim, l.audit))
	}
}

// audit loses the claims that the store no longer has, and removes those that the client no longer wants.
func (l *lease) audit(ctx context.Context) error {
	c := l.client
	c.mu.Lock()
	l.suspects.Prune()
	known := l.knownClaimsLocked()
	c.mu.Unlock()
	if known.LastID == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	missing, strays, err := known.Run(ctx, c.store, l.remote)
	l.loseClaims(lossRemoved, missing...)

	// A stray's removal may fail, and the next audit must then find it again.
	c.mu.Lock()
	for _, stray := range strays {
		l.suspects.Add(stray.Resource, copyLife*l.terms.Interval)
	}
	c.mu.Unlock()
	for _, stray := range strays {
		if err := l.remote.Remove(ctx, stray); !answered(err) {
			return err
		}
	}
	return err
}

// knownClaimsLocked returns what the store is to be compared with.
//
// So that waiting costs no traffic for each name, a lease that has mostly waiters is audited only
// where it holds or may have a stray. A waiter whose claim has been removed learns that from its
// queue, when its turn would have come at the latest. The exception is a waiter in a crowd that could
// be handed the lock by another of this client's, which asks the store nothing.
func (l *lease) knownClaimsLocked() leasing.Audit {
	scope := l.suspects.Scope(len(l.claims), func(yield func(store.Resource) bool) {
		for _, cl := range l.claims {
			if (cl.State() == core.Granted || cl.queue.core.MayMissRemoval()) && !yield(cl.Resource) {
				return
			}
		}
	})
	known := leasing.Audit{Scope: scope, Tokens: map[store.ClaimID]int64{}, LastID: l.lastID}
	for id, cl := range l.claims {
		if scope == nil || scope[cl.Resource] {
			known.Tokens[id] = cl.Token
		}
	}
	return known
}
