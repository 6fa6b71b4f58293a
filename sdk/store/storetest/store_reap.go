package storetest

import (
	"errors"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var reaps = implements[store.Reaper]

func (e *env) reap(c store.Claim) (time.Duration, error) {
	return optional[store.Reaper](e.Store).Reap(e.Ctx, c.Lease, []store.Claim{c})
}

var reapCases = []testCase{
	{name: "a live lease stays, and need not be asked about soon", needs: reaps, run: func(e *env) {
		h := e.grant(long)
		c := h.join(job)
		wait, err := e.reap(c)
		e.OK(err)
		e.True(wait > long/2 && wait <= long+short, "Reap said to wait %v for a new lease of %v", wait, long)
		e.queueIs(job, c)
		e.OK(h.Renew(e.Ctx))
	}},
	{name: "an ended lease is reported, and takes no other along", needs: reaps, run: func(e *env) {
		h := e.grant(long)
		gone, next := h.join(job), e.grant(long).join(job)
		h.end(store.Lost)
		e.Is(rig.Err(e.reap(gone)), store.ErrNoLease)
		e.queueIs(job, next)
	}},
	{name: "a lease is not ended before its time", needs: reaps, sleeps: true, run: func(e *env) {
		_, c, start, ttl := e.doomed(job, short)
		e.expires("the lease", start, ttl, func() bool { return errors.Is(rig.Err(e.reap(c)), store.ErrNoLease) })
		e.queueIs(job)
	}},
}
