// Readers share the catalogue, and a writer has it alone.
package main

import (
	"context"
	"fmt"

	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	reader, writer := all[1].Coco.RWLock("catalogue").Read(), all[2].Coco.RWLock("catalogue").Write()

	err := all[0].Coco.RWLock("catalogue").Read().Do(ctx, func(context.Context) error {
		fmt.Println("pod-1 reads")
		if err := try(ctx, reader, "pod-2 may read"); err != nil {
			return err
		}
		return try(ctx, writer, "pod-3 may write")
	})
	if err != nil {
		return err
	}
	return writer.Do(ctx, func(context.Context) error {
		fmt.Println("pod-3 writes")
		return try(ctx, reader, "pod-2 may read")
	})
}

func try(ctx context.Context, lock *sdk.Lock, what string) error {
	ran, err := lock.TryDo(ctx, 0, func(context.Context) error { return nil })
	fmt.Printf("  %s: %v\n", what, ran)
	return err
}
