package sdk

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// auditTimePerClaim is added to the time that one call to the store may take.
	auditTimePerClaim = 100 * time.Microsecond
	// A lease with more than fewWaiters, and more than waitersPerHold for each hold, is audited by
	// its holds alone while no stray can appear. Waiting then costs no traffic for each name.
	fewWaiters     = 64
	waitersPerHold = 4
	// A stray can appear for copyLife renewal intervals after a claim has gone, if its write was sent
	// twice, and for lateWriteLife after a write that was never answered.
	copyLife      = 3
	lateWriteLife = 10 * time.Minute
	// auditReads is how many queues are read at once.
	auditReads = 256
)

func (l *lease) auditOn(due <-chan struct{}) {
	for {
		select {
		case <-due:
			l.client.mu.Lock()
			listing := time.Duration(len(l.claims)) * auditTimePerClaim
			audit := l.chooseAuditLocked()
			l.client.mu.Unlock()
			// A failure has been reported, and the next renewal brings another audit.
			_ = l.client.persistAllowing(l.active, "audit", listing, audit)
		case <-l.active.Done():
			return
		}
	}
}

// sweepFor has the whole lease audited for d more. It needs client.mu.
func (l *lease) sweepFor(d time.Duration) {
	if until := time.Now().Add(d); until.After(l.sweepUntil) {
		l.sweepUntil = until
	}
}

// chooseAuditLocked may leave the waiters out. One whose claim has been removed learns that from
// its queue, when its turn would have come at the latest.
func (l *lease) chooseAuditLocked() func(context.Context) error {
	if time.Now().Before(l.sweepUntil) {
		return l.audit
	}
	var holds []*claim
	for _, cl := range l.claims {
		if cl.state == admitted || cl.state == held {
			holds = append(holds, cl)
		}
	}
	if len(l.claims)-len(holds) <= max(fewWaiters, waitersPerHold*len(holds)) {
		return l.audit
	}
	return func(ctx context.Context) error { return l.auditHolds(ctx, holds) }
}

// auditHolds looks for each of the claims in its own queue.
func (l *lease) auditHolds(ctx context.Context, holds []*claim) error {
	c := l.client
	byResource := map[store.Resource][]*claim{}
	for _, cl := range holds {
		byResource[cl.Resource] = append(byResource[cl.Resource], cl)
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(byResource)), auditReads) {
		errs := make([]error, len(some))
		var reading sync.WaitGroup
		for i, r := range some {
			reading.Go(func() {
				var q store.Queue
				if q, errs[i] = c.store.Queue(ctx, r); errs[i] == nil {
					read := newReading(q)
					c.mu.Lock()
					defer c.mu.Unlock()
					for _, cl := range byResource[r] {
						read.judge(cl)
					}
				}
			})
		}
		reading.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

// audit compares the claims that the store has on this lease with those known here. It judges
// only by what was known before the store was asked: claims come and go meanwhile.
func (l *lease) audit(ctx context.Context) error {
	c := l.client
	c.mu.Lock()
	lastID := l.lastID
	// The token is zero for a claim whose write is still in flight.
	expected := make(map[store.ClaimID]int64, len(l.claims))
	for id, cl := range l.claims {
		expected[id] = cl.Token
	}
	c.mu.Unlock()
	if lastID == 0 {
		return nil
	}

	listed, err := l.remote.Claims(ctx)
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
	c.mu.Unlock()

	// A stray is a write that arrived after its caller had given up and cleaned up.
	for _, stray := range strays {
		if err := l.remote.Remove(ctx, stray); !answered(err) {
			return err
		}
	}
	return nil
}
