package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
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
