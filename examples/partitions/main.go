// Three pods share twelve partitions. As each shuts down, the others take over its share.
package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/examples/internal/pods"
)

func main() { pods.Run(3, run) }

// change says that a pod has begun or stopped working on a partition.
type change struct{ pod, by int }

func run(ctx context.Context, all pods.Pods) error {
	group, ctx := errgroup.WithContext(ctx)
	changes := make(chan change, 1024)
	for i, pod := range all {
		group.Go(func() error {
			return pod.Coco.Partitions("orders", 12).Run(ctx, func(ctx context.Context, _ int) error {
				changes <- change{i, +1}
				<-ctx.Done() // A service would consume the partition until then.
				changes <- change{i, -1}
				return nil
			})
		})
	}

	shares := make([]int, len(all))
	for i, settled := range [][]int{{4, 4, 4}, {0, 6, 6}, {0, 0, 12}} {
		for !slices.Equal(shares, settled) {
			select {
			case c := <-changes:
				shares[c.pod] += c.by
			case <-ctx.Done():
				return group.Wait()
			}
		}
		fmt.Println("the shares are", shares, "and", all[i].Name, "shuts down")
		if err := all[i].Coco.Shutdown(ctx); err != nil {
			return err
		}
	}
	return group.Wait()
}
