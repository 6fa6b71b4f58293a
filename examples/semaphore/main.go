// At most two exports run at once, whichever pods they are on.
package main

import (
	"context"
	"fmt"

	"github.com/coco/coco/examples/internal/pods"
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	first, err := all[0].Coco.Semaphore("report-export", 2).Acquire(ctx)
	if err != nil {
		return err
	}
	defer first.Release()
	second, err := all[1].Coco.Semaphore("report-export", 2).Acquire(ctx)
	if err != nil {
		return err
	}
	defer second.Release()
	fmt.Println("pod-1 and pod-2 have a permit each")

	if err := tryExport(ctx, all[2]); err != nil {
		return err
	}
	if err := first.Release(); err != nil {
		return err
	}
	fmt.Println("pod-1 gives its permit back")
	return tryExport(ctx, all[2])
}

func tryExport(ctx context.Context, pod pods.Pod) error {
	ran, err := pod.Coco.Semaphore("report-export", 2).TryDo(ctx, 0, func(context.Context) error {
		fmt.Println(pod.Name, "exports")
		return nil
	})
	if err == nil && !ran {
		fmt.Println(pod.Name, "is turned away")
	}
	return err
}
