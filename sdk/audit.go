package sdk

import (
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

// auditTimePerClaim is added to the time that one call to the store may take.
const auditTimePerClaim = 100 * time.Microsecond

func (l *lease) auditOn(due <-chan struct{}) {
	for {
		select {
		case <-due:
			l.client.mu.Lock()
			listing := time.Duration(len(l.claims)) * auditTimePerClaim
			l.client.mu.Unlock()
			// A failure has been reported, and the next renewal brings another audit.
			_ = l.client.persistAllowing(l.active, "audit", listing, l.audit)
		case <-l.active.Done():
			return
		}
	}
}

// audit compares the claims that the store has on this lease with those known here. It judges
// only by what was known before the store was asked: claims come and go meanwhile.
func (l *lease) audit(ctx context.Context) error {
	c := l.client
	c.mu.Lock()
	lastID, scope := l.lastID, l.auditScopeLocked()
	// The token is zero for a claim whose write is still in flight.
	expected := make(map[store.ClaimID]int64, len(l.claims))
	for id, cl := range l.claims {
		if scope == nil || scope[cl.Resource] {
			expected[id] = cl.Token
		}
	}
	c.mu.Unlock()
	if lastID == 0 {
		return nil
	}

	listed, err := l.listClaims(ctx, scope)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if errors.Is(err, store.ErrNoLease) {
			l.lose(lossRevoked)
		}
		return err
	}
	var strays []store.Claim
	for _, found := range listed {
		switch token, known := expected[found.ID]; {
		case known && token == found.Token:
			delete(expected, found.ID)
		case known && token == 0, found.ID > lastID:
		default:
			strays = append(strays, found)
		}
	}

	c.mu.Lock()
	for id, token := range expected {
		if cl := l.claims[id]; cl != nil && token != 0 {
			cl.lose(lossRemoved)
		}
	}
	// Its removal may fail, and the next audit must then find it again.
	for _, stray := range strays {
		l.suspects.add(stray.Resource, copyLife*l.terms.interval)
	}
	c.mu.Unlock()

	// A stray is a write that arrived after its caller had given up and cleaned up.
	for _, stray := range strays {
		if err := l.remote.Remove(ctx, stray); !answered(err) {
			return err
		}
	}
	return nil
}
