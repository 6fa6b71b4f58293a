package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// The store's answer that the claim is first was true when it was sent. By the time that it arrives,
// the lease is past its deadline, and another client may soon be granted.
func TestAGrantThatArrivesAfterTheDeadlineIsNotTaken(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithLease(time.Second), sdk.WithWait(sdk.Forever))
		pod.Link.Always(rig.Renew, rig.Hang)
		pod.Link.Next(rig.Enqueue, rig.SlowReply(900*time.Millisecond))
		b.OK(pod.Lock("job").Do(b.Ctx, func(ctx context.Context) error { return ctx.Err() }))
		rig.Equal(b.Rig, "leases", pod.Link.Count(rig.Grant), 2)
	})
}

// A record that was never answered can still be written for as long as the store has the claim.
func TestNobodyEntersAOnceWhileItsRecordMayStillArrive(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		recording, requests := rig.Record(rig.Fail(store.ErrRefused))
		pod.Link.Next(rig.RecordRun, recording)
		pod.Link.Next(rig.Remove, rig.Hang)
		once := func(ctx context.Context, fn func(context.Context) error) error {
			return rig.Err(pod.Once(ctx, "job", "monday", fn))
		}
		first := b.Work(once)
		first.Entered(0)
		ranAgain := false
		second := b.Go(func(ctx context.Context) error {
			return once(ctx, func(context.Context) error { ranAgain = true; return nil })
		})
		second.Blocked()
		time.AfterFunc(time.Second, func() { _ = (<-requests)(b.Ctx) })
		b.Is(first.Finish(nil), sdk.ErrUnavailable)
		b.OK(second.Wait())
		b.True(!ranAgain, "the run was repeated, and its first record arrived meanwhile")
	})
}
