package storetest

import (
	"context"
	"fmt"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

var multiLockCases = []testCase{
	{name: "it holds every name and carries each hold", run: func(e *env) {
		pod, rival := e.pod(), e.pod()
		names := []string{"c", "a", "b"}
		h := e.Take(pod.MultiLock(names))
		for _, name := range names {
			e.Busy(rival.Lock(name))
			part, ok := pod.Lock(name).HoldFrom(h.Context())
			e.True(ok, "the context lacks the hold of %q", name)
			rig.Equal(e.Rig, "the token of "+name, part.Token(), e.Queued(rig.Lock(name), 1)[0].Token)
			e.OK(pod.Lock(name).Do(h.Context(), rig.Nothing))
		}
		e.OK(h.Release())
		e.Take(rival.MultiLock(names))
	}},
	{name: "its token rises with each grant of the same names", run: func(e *env) {
		pod, other := e.pod(), e.pod()
		var last int64
		grant := func(ctx context.Context, lock *sdk.Lock) {
			h := e.Held(lock.TryAcquire(ctx, 0))
			e.True(h.Token() > last, "the token %d follows %d", h.Token(), last)
			last = h.Token()
			again := e.under(h, lock)
			rig.Equal(e.Rig, "the token after re-entry", again.Token(), last)
			e.OK(again.Release())
			e.OK(h.Release())
		}
		grant(e.Ctx, pod.MultiLock([]string{"a", "b"}))
		grant(e.Ctx, other.MultiLock([]string{"b", "a"}))
		grant(e.Take(pod.Lock("a")).Context(), pod.MultiLock([]string{"a", "b"}))
	}},
	{name: "it takes names in order and gives them back", run: func(e *env) {
		e.Take(e.pod().Lock("b"))
		multi := e.pod().MultiLock([]string{"c", "b", "a"})
		waiter := e.Line(multi, rig.Lock("b"))
		e.Queued(rig.Lock("a"), 1)
		e.queueIs(rig.Lock("c"))
		waiter.Cancel()
		e.Is(waiter.Wait(), sdk.ErrInterrupted)
		e.drains(rig.Lock("a"))
		e.Is(e.Attempt(e.Ctx, multi, moment), sdk.ErrTimeout)
		e.drains(rig.Lock("a"))
		e.Queued(rig.Lock("b"), 1)
	}},
	{name: "of many attempts on free names, one wins", run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		for round := range 3 {
			name := func(s string) string { return fmt.Sprint(s, round) }
			won := e.rush(6, func(i int) rig.Acquirer { return pods[i%3].MultiLock([]string{name("a"), name("b"), name("c")}) })
			rig.Equal(e.Rig, "winners", len(won), 1)
		}
	}},
	{name: "it waits at each busy name, with only the names before it", run: func(e *env) {
		rival := e.pod()
		c, f := e.Take(rival.Lock("c")), e.Take(rival.Lock("f"))
		names := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
		queuesAre := func(lengths ...int) {
			e.Helper()
			for i, name := range names {
				e.Queued(rig.Lock(name), lengths[i])
			}
		}
		work := e.Work(e.pod().MultiLock(names, forever).Do)
		queuesAre(1, 1, 2, 0, 0, 1, 0, 0)
		e.OK(c.Release())
		queuesAre(1, 1, 1, 1, 1, 2, 0, 0)
		e.OK(f.Release())
		work.Entered(0)
		for i, name := range names[1:] {
			rig.Equal(e.Rig, "the hold that "+name+" was claimed under", e.Claims(rig.Lock(name))[0].Under, e.Claims(rig.Lock(names[i]))[0].Ref())
		}
		e.OK(work.Finish(nil))
		queuesAre(0, 0, 0, 0, 0, 0, 0, 0)
	}},
	{name: "it gets over a write that fails or loses its reply", run: func(e *env) {
		pod, names := e.pod(), []string{"a", "b", "c"}
		for _, fault := range []rig.Fault{rig.Fail(rig.ErrInjected), rig.DropReply} {
			pod.Link.Next(rig.Enqueue, fault)
			h := e.Take(pod.MultiLock(names))
			for _, name := range names {
				part, _ := pod.Lock(name).HoldFrom(h.Context())
				rig.Equal(e.Rig, "the token of "+name, e.Queued(rig.Lock(name), 1)[0].Token, part.Token())
			}
			pod.Link.Next(rig.Remove, fault)
			e.OK(h.Release())
			for _, name := range names {
				e.queueIs(rig.Lock(name))
			}
		}
	}},
	{name: "opposite orders both make progress", run: func(e *env) {
		locks := []*sdk.Lock{e.pod().MultiLock([]string{"a", "b"}, forever), e.pod().MultiLock([]string{"b", "a"}, forever)}
		room := rig.Room{Capacity: 1}
		e.Together(2, func(ctx context.Context, i int) (err error) {
			for round := 0; round < 6 && err == nil; round++ {
				err = locks[i].Do(ctx, func(context.Context) error { return room.Visit(1, moment) })
			}
			return err
		})
	}},
	{name: "losing any name loses it", run: func(e *env) {
		pod := e.alertPod()
		for _, name := range []string{"a", "b"} {
			h := e.Take(pod.MultiLock([]string{"a", "b"}))
			bound := h.Bind(e.Ctx)
			e.OK(pod.Link.RemoveClaim(e.Ctx, e.Claims(rig.Lock(name))[0]))
			e.Ends(h.Context(), often, sdk.ErrLost)
			e.Ends(bound, 0, sdk.ErrLost)
			e.Is(h.Err(), sdk.ErrLost)
			e.Is(h.Release(), sdk.ErrLost)
			e.drains(rig.Lock("a"))
			e.drains(rig.Lock("b"))
		}
	}},
	{name: "it re-enters a name that its caller holds", run: func(e *env) {
		pod := e.pod()
		outer := e.Take(pod.Lock("b"))
		e.OK(e.under(outer, pod.MultiLock([]string{"a", "b"})).Release())
		e.queueIs(rig.Lock("a"))
		e.Busy(e.pod().Lock("b"))
		e.OK(outer.Release())
	}},
}
