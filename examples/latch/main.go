// Three workers each finish a partition, and a fourth pod waits for them all.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/coco/coco/examples/internal/pods"
)

func main() { pods.Run(4, run) }

func run(ctx context.Context, all pods.Pods) error {
	return all.Each(ctx, func(ctx context.Context, pod pods.Pod) error {
		// Whoever comes first creates the latch. The run's id keeps it apart from the next run's.
		done, err := pod.Coco.Latch(ctx, "partitions:run-42", 3, time.Hour)
		if err != nil {
			return err
		}
		if pod.Name != "pod-4" {
			fmt.Println("a partition is done")
			// A part counts once, so a worker that is restarted may send it again.
			return done.CountDownOnce(ctx, "partition of "+pod.Name)
		}
		if err := done.Await(ctx); err != nil {
			return err
		}
		fmt.Println(pod.Name, "assembles the result")
		return nil
	})
}
