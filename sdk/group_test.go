package sdk_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

func untilTold(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestAMembershipOutlastsTheClientsLimitsAndNotItsShutdown(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithMaxHold(time.Second), sdk.WithWatchdog(false))
		member := b.Go(func(ctx context.Context) error { return pod.Group("job").Join(ctx, "a:80", untilTold) })
		b.at(2 * lease)
		b.OK(pod.Shutdown(b.Ctx))
		b.timeIs(2 * lease)
		b.Is(member.Wait(), sdk.ErrClosed)
		members, err := b.Pod().Group("job").Members(b.Ctx)
		b.True(err == nil && len(members) == 0, "got the members %v, %v", members, err)
		b.Is(pod.Group("job").Join(b.Ctx, "a:80", untilTold), sdk.ErrClosed)
	})
}

func TestAGroupsObserverMakesUpForASilentWatchAndDoubtsInAnOutage(t *testing.T) {
	bubble(t, func(b *bench) {
		observer, pod := b.Pod(), b.Pod()
		sizes := make(chan int, 16)
		b.Go(func(ctx context.Context) error {
			for members, err := range observer.Group("job").Observe(ctx) {
				if err != nil {
					return err
				}
				sizes <- len(members)
			}
			return nil
		})
		next := func(size int) {
			b.Helper()
			rig.Equal(b.Rig, "members", rig.Receive(b.Rig, interval, "members", sizes), size)
		}
		next(0)
		observer.Link.StallWatches()
		b.Go(func(ctx context.Context) error { return pod.Group("job").Join(ctx, "a:80", untilTold) })
		next(1)
		b.at(interval + time.Second)
		observer.Link.Down(rig.ErrInjected)
		next(0)
		b.timeIs(2*interval + time.Second)
		observer.Link.Heal()
		next(1)
	})
}

func TestGroupsAndPartitionsRefuseBadArguments(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		work := func(context.Context, int) error { return nil }
		for word, err := range map[string]error{
			"value":             pod.Group("job").Join(b.Ctx, strings.Repeat("x", 4097), untilTold),
			"join group":        pod.Group("job").Join(b.Ctx, "", nil),
			"a group":           rig.Err(pod.Group("job", sdk.WithWeight(2)).Members(b.Ctx)),
			"count: 0":          pod.Partitions("job", 0).Run(b.Ctx, work),
			"count: 1000001":    pod.Partitions("job", 1_000_001).Run(b.Ctx, work),
			"function is nil":   pod.Partitions("job", 1).Run(b.Ctx, nil),
			"nothing on partit": pod.Partitions("job", 1, sdk.WithKeep(time.Hour)).Run(b.Ctx, work),
		} {
			b.Is(err, sdk.ErrInvalidArgument)
			b.Says(err, word)
		}
		b.Is(pod.Partitions(" ", 1).Run(b.Ctx, work), sdk.ErrInvalidKey)
		rig.Equal(b.Rig, "Of with a bad count", pod.Partitions("job", -1).Of("key"), 0)
		rig.Equal(b.Rig, "calls to the store", pod.Link.Count(), 0)
	})
}
