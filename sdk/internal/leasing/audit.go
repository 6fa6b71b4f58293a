package leasing

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/coco/coco/sdk/store"
)

// auditReads is how many queues are read at once.
const auditReads = 256

// Audit is what a client knew of a lease's claims at one moment, before the store was asked. Claims
// come and go while the answer is on its way, so only that knowledge can be compared with it.
type Audit struct {
	// Scope has the queues to look in. Nil is all of them.
	Scope map[store.Resource]bool
	// Tokens has each known claim within the scope. The token is zero while its write is in flight.
	Tokens map[store.ClaimID]int64
	// LastID is the newest claim that had been made.
	LastID store.ClaimID
}

// Run returns the known claims that the store no longer has, and the store's claims that are strays.
// A stray is a write that arrived after its caller had given up and cleaned up.
func (a Audit) Run(ctx context.Context, s store.Store, lease store.Lease) (missing []store.ClaimID, strays []store.Claim, _ error) {
	listed, err := a.list(ctx, s, lease)
	if err != nil {
		return nil, nil, err
	}
	unfound := maps.Clone(a.Tokens)
	for _, found := range listed {
		switch token, known := a.Tokens[found.ID]; {
		case known && token == found.Token:
			delete(unfound, found.ID)
		case known && token == 0, found.ID > a.LastID:
			// The claim is too new to be judged.
		default:
			strays = append(strays, found)
		}
	}
	for id, token := range unfound {
		if token != 0 {
			missing = append(missing, id)
		}
	}
	return missing, strays, nil
}

func (a Audit) list(ctx context.Context, s store.Store, lease store.Lease) (listed []store.Claim, _ error) {
	if a.Scope == nil {
		return lease.Claims(ctx)
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(a.Scope)), auditReads) {
		queues, errs := make([]store.Queue, len(some)), make([]error, len(some))
		var reading sync.WaitGroup
		for i, r := range some {
			reading.Go(func() { queues[i], errs[i] = s.Queue(ctx, r) })
		}
		reading.Wait()
		if err := cmp.Or(errs...); err != nil {
			return nil, err
		}
		for _, q := range queues {
			for _, c := range q.Claims {
				if c.Lease == lease.ID() {
					listed = append(listed, c)
				}
			}
		}
	}
	return listed, nil
}
