package storetest

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// leaseWith grants a lease, and skips the case unless that has the optional interface T.
func leaseWith[T any](e *env) (*holder, T) {
	e.Helper()
	h := e.grant(long)
	optional, has := h.Lease.(T)
	if !has {
		e.Skipf("the store's leases have no %v", reflect.TypeFor[T]())
	}
	return h, optional
}

// enqueueFree makes a claim on each lock, and returns those that were placed.
func (h *holder) enqueueFree(writer store.MultiWriter, names ...string) (placed []store.Claim) {
	h.env.Helper()
	var claims []store.Claim
	for _, name := range names {
		claims = append(claims, h.claim(rig.Lock(name)))
	}
	placements, err := writer.EnqueueFree(h.env.Ctx, claims)
	h.env.OK(err)
	for i, at := range placements {
		h.env.True(at.First && at.Token > 0, "the claim on %q was placed as %+v", names[i], at)
		claims[i].Key, claims[i].Token = at.Key, at.Token
	}
	return claims[:len(placements)]
}

var shortcutCases = []testCase{
	{name: "free names are placed and removed together", run: func(e *env) {
		h, writer := leaseWith[store.MultiWriter](e)
		claims := h.enqueueFree(writer, "a", "a/b")
		rig.Equal(e.Rig, "claims placed", len(claims), 2)
		h.claimsAre(claims...)
		for _, c := range claims {
			e.queueIs(c.Resource, c)
		}
		h.leave(claims[0])
		errs := writer.RemoveAll(e.Ctx, claims)
		rig.Equal(e.Rig, "answers", len(errs), 2)
		e.Is(errs[0], store.ErrNoClaim)
		e.OK(errs[1])
		h.claimsAre()
	}},
	{name: "no name is placed from the first busy one on", run: func(e *env) {
		h, writer := leaseWith[store.MultiWriter](e)
		for busy := range 4 {
			names := []string{fmt.Sprint("a", busy), fmt.Sprint("b", busy), fmt.Sprint("c", busy), fmt.Sprint("d", busy)}
			rival := e.grant(long).join(rig.Lock(names[busy]))
			claims := h.enqueueFree(writer, names...)
			e.True(len(claims) <= busy, "%d claims were placed, and name %d is busy", len(claims), busy)
			h.claimsAre(claims...)
			e.queueIs(rival.Resource, rival)
			e.OK(errors.Join(writer.RemoveAll(e.Ctx, claims)...))
		}
	}},
	{name: "an ended lease places no names", run: func(e *env) {
		h, writer := leaseWith[store.MultiWriter](e)
		h.end(store.Lost)
		e.Is(rig.Err(writer.EnqueueFree(e.Ctx, []store.Claim{h.claim(rig.Lock("a")), h.claim(rig.Lock("b"))})), store.ErrNoLease)
		e.queueIs(rig.Lock("a"))
		e.queueIs(rig.Lock("b"))
	}},
	{name: "a run is finished in one write that can be repeated", run: func(e *env) {
		h, finisher := leaseWith[store.RunFinisher](e)
		c, next := h.join(onceJob), h.join(onceJob)
		for range 2 {
			e.OK(finisher.FinishRun(e.Ctx, c, "a run: 1 2", long))
			e.queueIs(onceJob, next)
			e.True(e.runDone("job", "a run: 1 2"), "the run was not recorded")
		}
		e.notOwner(finisher.FinishRun(e.Ctx, c, "monday", long))
		h.leave(next)
		e.Is(finisher.FinishRun(e.Ctx, next, "a run: 1 2", long), store.ErrNoClaim)
		h.claimsAre()
	}},
	{name: "a finished run expires", sleeps: true, run: func(e *env) {
		h, finisher := leaseWith[store.RunFinisher](e)
		c, start := h.join(onceJob), time.Now()
		e.OK(finisher.FinishRun(e.Ctx, c, "monday", short))
		e.expires("the record", start, short, func() bool { return !e.runDone("job", "monday") })
	}},
}
