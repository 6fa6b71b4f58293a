package storetest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func (e *env) createLatch(name string, count int, ttl time.Duration) store.Latch {
	e.Helper()
	l, err := e.Store.CreateLatch(e.Ctx, name, count, ttl)
	e.OK(err)
	return l
}

// sameLatch ignores Expires, which is only roughly right.
func sameLatch(a, b store.Latch) bool {
	a.Expires = b.Expires
	return a == b
}

// latchBecomes checks a call's answer, and that the store then says the same.
func (e *env) latchBecomes(want store.Latch) func(store.Latch, error) {
	return func(answer store.Latch, err error) {
		e.Helper()
		e.OK(err)
		read, err := e.Store.ReadLatch(e.Ctx, want.Name)
		e.OK(err)
		e.True(sameLatch(answer, want) && sameLatch(read, want), "answered %+v, then read %+v, want %+v", answer, read, want)
	}
}

func remaining(l store.Latch, n int) store.Latch {
	l.Remaining = n
	return l
}

func (e *env) latchGone(name string) func() bool {
	return func() bool {
		_, err := e.Store.ReadLatch(e.Ctx, name)
		if !errors.Is(err, store.ErrNoLatch) {
			e.OK(err)
		}
		return err != nil
	}
}

// outlived checks that old, which has gone, cannot touch a new latch of its name.
func (e *env) outlived(old store.Latch) {
	e.Helper()
	untouchable := func() {
		e.Is(rig.Err(e.Store.CountDown(e.Ctx, old, "late")), store.ErrNoLatch)
		e.Is(rig.Err(e.Store.FailLatch(e.Ctx, old, "late")), store.ErrNoLatch)
		e.OK(e.Store.DeleteLatch(e.Ctx, old))
	}
	untouchable()
	e.Is(rig.Err(e.Store.ReadLatch(e.Ctx, old.Name)), store.ErrNoLatch)
	next := e.createLatch(old.Name, 5, long)
	e.True(next.ID != old.ID && next.Remaining == 5 && !next.Failed, "%+v follows %+v", next, old)
	untouchable()
	e.latchBecomes(remaining(next, 4))(e.Store.CountDown(e.Ctx, next, "part"))
	e.latchBecomes(remaining(next, 3))(e.Store.CountDown(e.Ctx, next, "late"))
}

var storeLatchCases = []testCase{
	{name: "the first CreateLatch decides", run: func(e *env) {
		start := time.Now()
		l := e.createLatch("job", 3, time.Hour)
		e.True(l.ID > 0 && l.Expires.Sub(start.Add(time.Hour)).Abs() <= time.Minute, "created %+v at %v", l, start)
		want := store.Latch{Name: "job", ID: l.ID, Count: 3, Remaining: 3}
		e.latchBecomes(want)(l, nil)
		e.latchBecomes(remaining(want, 2))(e.Store.CountDown(e.Ctx, l, "part"))
		e.latchBecomes(remaining(want, 2))(e.Connect().CreateLatch(e.Ctx, "job", 9, long))
		e.OK(e.Store.DeleteLatch(e.Ctx, l))
	}},
	{name: "concurrent creators get one latch", run: func(e *env) {
		stores, latches := []store.Store{e.Store, e.Connect()}, make([]store.Latch, 8)
		e.Together(len(latches), func(ctx context.Context, i int) (err error) {
			latches[i], err = stores[i%2].CreateLatch(ctx, "job", i+1, long)
			return err
		})
		for _, l := range latches {
			e.latchBecomes(latches[0])(l, nil)
		}
	}},
	{name: "a part counts once and zero is the floor", run: func(e *env) {
		l := e.createLatch("job", 2, long)
		for _, step := range []struct {
			part string
			left int
		}{{"a", 1}, {"a", 1}, {"b", 0}, {"c", 0}, {"b", 0}} {
			e.latchBecomes(remaining(l, step.left))(e.Store.CountDown(e.Ctx, l, step.part))
		}
		e.latchBecomes(remaining(l, 0))(e.Store.FailLatch(e.Ctx, l, "too late"))
		e.latchBecomes(remaining(l, 0))(e.Store.CreateLatch(e.Ctx, "job", 2, long))
	}},
	{name: "concurrent parts all count once", run: func(e *env) {
		const parts = 12
		stores, l := []store.Store{e.Store, e.Connect()}, e.createLatch("job", parts+2, long)
		countDown := func(first int) func(context.Context, int) error {
			return func(ctx context.Context, i int) error {
				return rig.Err(stores[i%2].CountDown(ctx, l, fmt.Sprint(first+i%parts)))
			}
		}
		e.Together(2*parts, countDown(0))
		e.latchBecomes(remaining(l, 2))(e.Store.ReadLatch(e.Ctx, "job"))
		e.Together(parts, countDown(parts))
		e.latchBecomes(remaining(l, 0))(e.Store.ReadLatch(e.Ctx, "job"))
	}},
	{name: "names and parts are exact", run: func(e *env) {
		parts := e.createLatch("job", len(awkwardNames)+1, long)
		latches := make([]store.Latch, len(awkwardNames))
		for i, name := range awkwardNames {
			latches[i] = e.createLatch(name, i+1, long)
			rig.Equal(e.Rig, "the count of "+name, latches[i].Count, i+1)
			e.OK(rig.Err(e.Store.CountDown(e.Ctx, parts, name)))
		}
		e.OK(e.Store.DeleteLatch(e.Ctx, latches[0]))
		for _, l := range append(latches[1:], remaining(parts, 1)) {
			e.latchBecomes(l)(l, nil)
		}
	}},
	{name: "failure is final", run: func(e *env) {
		l := e.createLatch("job", 2, long)
		failed := l
		failed.Failed, failed.Cause = true, "disk \"full\"\n\x00é"
		e.latchBecomes(failed)(e.Store.FailLatch(e.Ctx, l, failed.Cause))
		e.latchBecomes(failed)(e.Store.FailLatch(e.Ctx, l, "another cause"))
		e.latchBecomes(failed)(e.Store.CountDown(e.Ctx, l, "part"))
	}},
	{name: "a failure needs no cause", run: func(e *env) {
		l := e.createLatch("job", 1, long)
		failed := l
		failed.Failed = true
		e.latchBecomes(failed)(e.Store.FailLatch(e.Ctx, l, ""))
	}},
	{name: "a deleted latch leaves nothing to the next", run: func(e *env) {
		l := e.createLatch("job", 2, long)
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, "part")))
		e.OK(rig.Err(e.Store.FailLatch(e.Ctx, l, "cause")))
		e.OK(e.Store.DeleteLatch(e.Ctx, l))
		e.outlived(l)
	}},
	{name: "an expired latch leaves nothing to the next", sleeps: true, run: func(e *env) {
		start, ttl := time.Now(), short+900*time.Millisecond
		l := e.createLatch("job", 2, ttl)
		if _, err := e.Store.CountDown(e.Ctx, l, "part"); !errors.Is(err, store.ErrNoLatch) {
			e.OK(err)
		}
		e.expires("the latch", start, ttl, e.latchGone("job"))
		e.outlived(l)
	}},
}
