// Every pod offers to run a job, and one runs it at each tick. When it fails, the tick is tried again.
package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
)

var (
	attempts atomic.Int32
	lastDue  atomic.Int64
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return all.Each(ctx, func(ctx context.Context, pod pods.Pod) error {
		return pod.Coco.Schedule("report", sdk.Every(300*time.Millisecond)).Run(ctx, func(_ context.Context, due time.Time) error {
			if attempts.Add(1) == 3 {
				defer stop()
			}
			return report(due)
		})
	})
}

func report(due time.Time) error {
	tick := "a new tick"
	if lastDue.Swap(due.UnixNano()) == due.UnixNano() {
		tick = "the same tick"
	}
	if attempts.Load() == 1 {
		fmt.Println("the report for", tick, "fails")
		return errors.New("the disk is full")
	}
	fmt.Println("the report for", tick, "is written")
	return nil
}
