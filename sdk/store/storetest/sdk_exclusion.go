package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

var forever = sdk.WithWait(sdk.Forever)

// rush makes n single attempts at once, and returns the holds of those that won.
func (e *env) rush(n int, handle func(i int) rig.Acquirer) (won []*sdk.Hold) {
	e.Helper()
	holds := make([]*sdk.Hold, n)
	e.Together(n, func(ctx context.Context, i int) (err error) {
		if holds[i], err = handle(i).TryAcquire(ctx, 0); errors.Is(err, sdk.ErrTimeout) {
			return nil
		}
		return err
	})
	for _, h := range holds {
		if h != nil {
			won = append(won, e.Held(h, nil))
		}
	}
	return won
}

var exclusionCases = []testCase{
	{name: "fifty goroutines share one handle", run: func(e *env) {
		lock, room := e.pod().Lock("job", forever), rig.Room{Capacity: 1}
		e.Together(50, func(ctx context.Context, _ int) error {
			return lock.Do(ctx, func(context.Context) error { return room.Visit(1, moment) })
		})
		e.queueIs(job)
	}},
	{name: "names are exact", run: func(e *env) {
		a, b := e.pod(), e.pod()
		names := []string{"a", "ab", "a/b", "a%2Fb"}
		for _, name := range names {
			e.Take(a.Lock(name))
		}
		for _, name := range names {
			e.Busy(a.Lock(name))
			e.Busy(b.Lock(name))
		}
	}},
	{name: "kinds are separate", run: func(e *env) {
		pod := e.pod()
		e.Take(pod.Lock("job"))
		e.Take(pod.Semaphore("job", 1))
		latch := e.latch(pod, 1, long)
		e.OK(latch.CountDown(e.Ctx))
		e.OK(latch.Await(e.Ctx))
		e.lead(pod, "me").Entered(0)
		e.Work(once(pod, "monday", new(bool))).Entered(0)
	}},
	{name: "one of many attempts on a free lock wins", run: func(e *env) {
		pods := []*rig.Pod{e.pod(), e.pod(), e.pod()}
		for range 4 {
			won := e.rush(9, func(i int) rig.Acquirer { return pods[i%3].Lock("job") })
			rig.Equal(e.Rig, "winners", len(won), 1)
			e.OK(won[0].Release())
		}
	}},
	{name: "tokens rise from grant to grant", run: func(e *env) {
		locks := []*sdk.Lock{e.pod().Lock("job", forever), e.pod().Lock("job", forever)}
		var last atomic.Int64
		write := func(ctx context.Context, i int) error {
			return locks[i%2].Do(ctx, func(ctx context.Context) error {
				h, _ := locks[i%2].HoldFrom(ctx)
				if before := last.Swap(h.Token()); h.Token() <= before {
					return fmt.Errorf("the token %d follows %d", h.Token(), before)
				}
				return nil
			})
		}
		for range 3 {
			e.Together(4, write)
		}
		locks[0] = e.pod().Lock("job")
		e.OK(write(e.Ctx, 0))
	}},
	{name: "Release is synchronous", run: func(e *env) {
		locks := []*sdk.Lock{e.pod().Lock("job"), e.pod().Lock("job")}
		for i := range 9 {
			h := e.Take(locks[i%3%2])
			e.OK(h.Err())
			e.OK(h.Release())
			e.Is(h.Err(), sdk.ErrReleased)
			e.Ends(h.Context(), 0)
		}
	}},
	{name: "a second Release spares the next hold", run: func(e *env) {
		lock := e.pod().Lock("job")
		old := e.Take(lock)
		e.OK(old.Release())
		next := e.Take(lock)
		e.Is(old.Release(), sdk.ErrReleased)
		e.Busy(e.pod().Lock("job"))
		e.OK(next.Release())
	}},
	{name: "Status lists holders and waiters in order", run: func(e *env) {
		a, b := e.pod(), e.pod()
		e.statusIs(b.Lock("job"), 0, 0)
		h := e.Take(a.Lock("job", sdk.WithNote("invoice 7")))
		e.Line(b.Lock("job"), job)
		e.Line(a.Lock("job"), job)
		status := e.statusIs(b.Lock("job"), 1, 2)
		rig.Equal(e.Rig, "the holder's token", status.Holders[0].Token, h.Token())
		rig.Equal(e.Rig, "the holder's note", status.Holders[0].Note, "invoice 7")
		rig.Equal(e.Rig, "the owners",
			[...]string{status.Holders[0].Owner, status.Waiters[0].Owner, status.Waiters[1].Owner},
			[...]string{a.Name, b.Name, a.Name})
	}},
}

func (e *env) statusIs(a rig.Acquirer, holders, waiters int) sdk.Status {
	e.Helper()
	status, err := a.Status(e.Ctx)
	e.OK(err)
	e.True(len(status.Holders) == holders && len(status.Waiters) == waiters,
		"got the status %+v, want %d holders and %d waiters", status, holders, waiters)
	return status
}
