package storetest

import (
	"context"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// under acquires a with the context of h, in one attempt.
func (e *env) under(h *sdk.Hold, a rig.Acquirer) *sdk.Hold {
	e.Helper()
	return e.Held(a.TryAcquire(h.Context(), 0))
}

var reentryCases = []testCase{
	{name: "the lock is freed with the last hold of the nest", run: func(e *env) {
		pod, rival := e.pod(), e.pod().Lock("job")
		outer := e.Take(pod.Lock("job"))
		held := e.Claims(job)
		middle := e.under(outer, pod.Lock("job"))
		inner := e.under(middle, pod.RWLock("job").Write())
		rig.Equal(e.Rig, "the inner token", inner.Token(), outer.Token())
		for _, h := range []*sdk.Hold{middle, outer} {
			e.OK(h.Release())
			e.queueIs(job, held...)
			e.Busy(rival)
		}
		e.OK(inner.Err())
		e.OK(inner.Release())
		e.Take(rival)
	}},
	{name: "only the hold's context on its own client and goroutine re-enters", run: func(e *env) {
		pod := e.pod()
		h := e.Take(pod.Lock("job"))
		for _, ctx := range []context.Context{e.Ctx, sdk.WithoutHolds(h.Context())} {
			e.Is(e.Attempt(ctx, pod.Lock("job"), 0), sdk.ErrTimeout)
		}
		e.Is(e.Attempt(h.Context(), e.pod().Lock("job"), 0), sdk.ErrTimeout)
		child, cancel := context.WithTimeout(h.Bind(e.Ctx), long)
		defer cancel()
		e.OK(pod.Lock("job").Do(child, rig.Nothing))
		e.OK(pod.Lock("job").Do(context.WithoutCancel(child), rig.Nothing))
		e.Is(e.Go(func(context.Context) error { return pod.Lock("job").Do(child, rig.Nothing) }).Wait(), sdk.ErrTimeout)
		e.OK(pod.Lock("job").Do(e.under(h, pod.Lock("other")).Context(), rig.Nothing))
	}},
	{name: "goroutines that share a hold exclude each other", run: func(e *env) {
		lock, room := e.pod().Lock("job", forever), rig.Room{Capacity: 1}
		h := e.Take(lock)
		sibling := e.under(h, lock)
		e.Is(e.Attempt(h.Context(), lock, moment), sdk.ErrTimeout)
		e.OK(sibling.Release())
		e.Together(8, func(context.Context, int) error {
			return lock.Do(sdk.ShareHolds(h.Context()), func(ctx context.Context) error {
				return lock.Do(ctx, func(context.Context) error { return room.Visit(1, moment) })
			})
		})
	}},
	{name: "a loss ends the whole nest", run: func(e *env) {
		pod := e.alertPod()
		lock := pod.Lock("job")
		outer := e.Take(lock)
		inner := e.under(outer, lock)
		bound := inner.Bind(e.Ctx)
		e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(job)[0]))
		for _, ctx := range []context.Context{outer.Context(), inner.Context(), bound} {
			e.Ends(ctx, often, sdk.ErrLost)
			e.Is(e.Attempt(ctx, lock, 0), sdk.ErrLost)
		}
		e.Is(inner.Release(), sdk.ErrLost)
		e.Is(outer.Release(), sdk.ErrLost)
	}},
	{name: "the first hold's time limit stays", run: func(e *env) {
		pod := e.pod()
		outer := e.Take(pod.Lock("job"))
		inner := e.under(outer, pod.Lock("job", sdk.WithMaxHold(time.Millisecond), sdk.WithLease(mortal)))
		e.Settle()
		e.OK(inner.Release())
		e.OK(outer.Release())
	}},
}

var rwLockCases = []testCase{
	{name: "readers share and a writer is not starved", run: func(e *env) {
		a, b := e.pod().RWLock("job"), e.pod().RWLock("job")
		first, second := e.Take(a.Read()), e.Take(b.Read())
		e.True(first.Token() != second.Token(), "two readers have the token %d", first.Token())
		e.Busy(b.Write())
		e.Queued(job, 2)
		writer := e.Line(b.Write(), job)
		readers := []*rig.Waiter{e.Line(a.Read(), job), e.Line(b.Read(), job)}
		e.Busy(a.Read())
		e.OK(second.Release())
		writer.Blocked()
		e.OK(first.Release())
		written := writer.Granted(0)
		readers[1].Blocked()
		e.OK(written.Release())
		readers[0].Granted(0)
		readers[1].Granted(0)
	}},
	{name: "a Lock is the write side", run: func(e *env) {
		a, b := e.pod(), e.pod()
		h := e.Take(a.Lock("job"))
		e.Busy(b.RWLock("job").Read())
		e.Busy(b.RWLock("job").Write())
		e.OK(h.Release())
		e.Queued(job, 0)
		e.Take(b.RWLock("job").Read())
		e.Busy(a.Lock("job"))
	}},
	{name: "all attempts to read a free lock win", run: func(e *env) {
		locks := []*sdk.RWLock{e.pod().RWLock("job"), e.pod().RWLock("job")}
		rig.Equal(e.Rig, "readers", len(e.rush(8, func(i int) rig.Acquirer { return locks[i%2].Read() })), 8)
	}},
	{name: "readers and writers never meet", run: func(e *env) {
		const all = 100
		locks, room := []*sdk.RWLock{e.pod().RWLock("job", forever), e.pod().RWLock("job", forever)}, rig.Room{Capacity: all}
		e.Together(18, func(ctx context.Context, i int) error {
			side, weight := locks[i%2].Read(), int64(1)
			if i%3 == 0 {
				side, weight = locks[i%2].Write(), all
			}
			return side.Do(ctx, func(context.Context) error { return room.Visit(weight, moment) })
		})
	}},
	{name: "reads re-enter a write hold and keep its mode", run: func(e *env) {
		rw := e.pod().RWLock("job")
		write := e.Take(rw.Write())
		read := e.under(write, rw.Read())
		rig.Equal(e.Rig, "the token", read.Token(), write.Token())
		e.OK(e.under(read, rw.Write()).Release())
		e.OK(write.Release())
		e.Busy(e.pod().RWLock("job").Read())
	}},
	{name: "readers nest freely but cannot upgrade", run: func(e *env) {
		rw := e.pod().RWLock("job")
		read := e.Take(rw.Read())
		writer := e.Line(e.pod().Lock("job"), job)
		nested := []*sdk.Hold{e.under(read, rw.Read()), e.under(read, rw.Read())}
		e.Is(e.Attempt(nested[0].Context(), rw.Write(), long), sdk.ErrUpgrade)
		e.OK(read.Release())
		e.OK(nested[0].Release())
		writer.Blocked()
		e.OK(nested[1].Release())
		writer.Granted(0)
	}},
}
