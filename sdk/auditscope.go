package sdk

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

const (
	// A lease is audited whole unless it has more than fewClaims, and more than claimsPerQueue for
	// each queue that would be read instead.
	fewClaims      = 64
	claimsPerQueue = 4
	// A stray can appear in a queue for copyLife renewal intervals after a claim has left it, if the
	// claim's write was sent twice, and for lateWriteLife after a write that was never answered.
	copyLife      = 3
	lateWriteLife = 10 * time.Minute
	// auditReads is how many queues are read at once.
	auditReads = 256
)

// suspects says where a late write may still leave a stray claim. It is guarded by client.mu.
type suspects struct {
	// until has at most fewClaims queues. Past that, any queue is suspect until everywhereUntil.
	until           map[store.Resource]time.Time
	everywhereUntil time.Time
}

func (s *suspects) add(r store.Resource, life time.Duration) {
	until := time.Now().Add(life)
	switch known, listed := s.until[r]; {
	case !listed && len(s.until) >= fewClaims:
		if until.After(s.everywhereUntil) {
			s.everywhereUntil = until
		}
	case s.until == nil:
		s.until = map[store.Resource]time.Time{r: until}
	case until.After(known):
		s.until[r] = until
	}
}

// auditScopeLocked returns the queues to audit, or nil for all.
//
// So that waiting costs no traffic for each name, a lease that has mostly waiters is audited only
// where it holds or may have a stray. A waiter whose claim has been removed learns that from its
// queue, when its turn would have come at the latest. The exception is a waiter in a crowd that could
// be handed the lock by another of this client's, which asks the store nothing.
func (l *lease) auditScopeLocked() map[store.Resource]bool {
	now := time.Now()
	maps.DeleteFunc(l.suspects.until, func(_ store.Resource, until time.Time) bool { return now.After(until) })
	if len(l.claims) <= fewClaims || now.Before(l.suspects.everywhereUntil) {
		return nil
	}
	scope := map[store.Resource]bool{}
	for r := range l.suspects.until {
		scope[r] = true
	}
	for _, cl := range l.claims {
		q := cl.queue
		if cl.state == admitted || cl.state == held || q.waiting > 1 && !q.mirroring {
			scope[cl.Resource] = true
		}
		if claimsPerQueue*len(scope) >= len(l.claims) {
			return nil
		}
	}
	return scope
}

// listClaims returns the claims that the store has on this lease in the queues of scope.
func (l *lease) listClaims(ctx context.Context, scope map[store.Resource]bool) (listed []store.Claim, _ error) {
	if scope == nil {
		return l.remote.Claims(ctx)
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(scope)), auditReads) {
		queues, errs := make([]store.Queue, len(some)), make([]error, len(some))
		var reading sync.WaitGroup
		for i, r := range some {
			reading.Go(func() { queues[i], errs[i] = l.client.store.Queue(ctx, r) })
		}
		reading.Wait()
		if err := cmp.Or(errs...); err != nil {
			return nil, err
		}
		for _, q := range queues {
			for _, c := range q.Claims {
				if c.Lease == l.remote.ID() {
					listed = append(listed, c)
				}
			}
		}
	}
	return listed, nil
}
