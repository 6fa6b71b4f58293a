package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// serialServer is a store that takes the same time over each request, one after the other. It
// carries out a request whose caller has left, as a real one does.
func serialServer(each time.Duration) rig.Fault {
	var mu sync.Mutex
	var busyUntil time.Time
	return func(ctx context.Context, deliver rig.Request) error {
		mu.Lock()
		busyUntil = time.Now().Add(max(time.Until(busyUntil), 0) + each)
		wait := time.Until(busyUntil)
		mu.Unlock()
		return rig.SlowReply(wait)(ctx, deliver)
	}
}

func TestAnOverloadedClientCompletesWhatTheStoreCanAndSaysWhyNotTheRest(t *testing.T) {
	const (
		callers = 5000
		each    = time.Millisecond
		from    = 10 * time.Second
		to      = 15 * time.Second
	)
	bubble(t, func(b *bench) {
		pod := b.Pod()
		kept := b.Take(pod.Lock("kept"))
		pod.Link.Always(rig.ReadLatch, serialServer(each))
		var completed, turnedAway atomic.Int64
		b.Together(callers, func(ctx context.Context, i int) error {
			for b.now() < to {
				switch _, err := pod.JoinLatch(ctx, fmt.Sprint("latch", i)); {
				case errors.Is(err, sdk.ErrOverloaded) && errors.Is(err, sdk.ErrUnavailable):
					turnedAway.Add(1)
				case !errors.Is(err, sdk.ErrNoLatch):
					return err
				case b.now() >= from && b.now() < to:
					completed.Add(1)
				}
			}
			return nil
		})
		possible := int64((to - from) / each)
		b.True(completed.Load() >= possible*9/10, "%d calls were completed, of %d that the store can do", completed.Load(), possible)
		b.True(turnedAway.Load() > 0 && strings.Contains(pod.Log.String(), "overloaded"), "%d were turned away; logged %q", turnedAway.Load(), pod.Log)
		b.OK(kept.Release())
	})
}

func TestClaimsThatWaitInLineWriteNothingAndDelayNoRelease(t *testing.T) {
	const callers, admitted = 17_000, 16_384
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		pod.Link.Always(rig.Enqueue, rig.Hang)
		ctx, cancel := context.WithCancel(b.Ctx)
		var calls sync.WaitGroup
		for i := range callers {
			calls.Go(func() { _ = pod.Semaphore(fmt.Sprint(i), 1).Do(ctx, rig.Nothing) })
		}
		b.at(time.Second)
		b.OK(h.Release())
		b.timeIs(time.Second)
		cancel()
		calls.Wait()
		b.Settle()
		rig.Equal(b.Rig, "writes", pod.Link.Count(rig.Enqueue), 1+admitted)
		rig.Equal(b.Rig, "removals", pod.Link.Count(rig.Remove), 1+admitted)
	})
}

func TestManyCallsInAnOutageAreNotToldOfAnOverload(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		pod.Link.Cut()
		b.Together(3000, func(ctx context.Context, _ int) error {
			took, err := timed(func() error { return pod.Ping(ctx) })
			if !errors.Is(err, sdk.ErrUnavailable) || errors.Is(err, sdk.ErrOverloaded) || took > rig.Bound {
				return fmt.Errorf("after %v: %w", took, err)
			}
			return nil
		})
	})
}
