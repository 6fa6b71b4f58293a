package storetest

import (
	"errors"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var onceJob = store.Resource{Kind: store.KindOnce, Name: "job"}

func (e *env) runDone(name, run string) bool {
	e.Helper()
	done, err := e.Store.RunDone(e.Ctx, name, run)
	e.OK(err)
	return done
}

// notOwner checks that RecordRun was turned down for the run "monday".
func (e *env) notOwner(err error) {
	e.Helper()
	e.True(errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrNoLease), "RecordRun without its claim gave %v", err)
	rig.Equal(e.Rig, "RunDone", e.runDone("job", "monday"), false)
}

var runCases = []testCase{
	{name: "a record outlives its claim and lease", run: func(e *env) {
		h := e.grant(long)
		c := h.join(onceJob)
		e.OK(h.RecordRun(e.Ctx, c, "monday", long))
		e.OK(h.RecordRun(e.Ctx, c, "monday", long))
		e.queueIs(onceJob, c)
		e.OK(h.RecordRun(e.Ctx, c, "tuesday", long))
		h.leave(c)
		h.end(store.Clean)
		e.True(e.runDone("job", "monday") && e.runDone("job", "tuesday"), "a recorded run is forgotten")
		e.True(!e.runDone("job", "friday") && !e.runDone("other", "monday"), "a run that was never recorded is done")
	}},
	{name: "names and runs are exact", run: func(e *env) {
		h := e.grant(long)
		record := func(name, run string) {
			e.True(!e.runDone(name, run), "run %q of %q is done before its time", run, name)
			c := h.join(store.Resource{Kind: store.KindOnce, Name: name})
			e.OK(h.RecordRun(e.Ctx, c, run, long))
			e.True(e.runDone(name, run), "run %q of %q is forgotten", run, name)
			h.leave(c)
		}
		for _, separator := range []string{"", "/", ":", "\x00", "%2F"} {
			record("a"+separator+"b", "c")
			record("a", "b"+separator+"c")
		}
	}},
	{name: "only a queued claim records", run: func(e *env) {
		h := e.grant(long)
		gone := h.join(onceJob)
		h.leave(gone)
		e.notOwner(h.RecordRun(e.Ctx, gone, "monday", long))
		e.grant(long).join(onceJob)
		h.join(onceJob)
		e.notOwner(h.RecordRun(e.Ctx, gone, "monday", long))
	}},
	{name: "a record expires", sleeps: true, run: func(e *env) {
		h := e.grant(long)
		c := h.join(onceJob)
		e.OK(h.RecordRun(e.Ctx, c, "kept", long))
		start, keep := time.Now(), short+900*time.Millisecond
		e.OK(h.RecordRun(e.Ctx, c, "monday", keep))
		e.expires("the record", start, keep, func() bool { return !e.runDone("job", "monday") })
		e.True(e.runDone("job", "kept"), "one record took another with it")
	}},
}
