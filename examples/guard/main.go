// Guard wraps a function once, so that every call runs under the lock that its argument names.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
)

type order struct {
	ID    string
	Cents int
}

func settle(_ context.Context, o order) (receipt string, err error) {
	return fmt.Sprintf("paid %d cents", o.Cents), nil
}

func main() { pods.Run(2, run) }

func run(ctx context.Context, all pods.Pods) error {
	guarded := sdk.Guard(all[0].Coco, func(o order) string { return "order:" + o.ID }, settle)

	// Another pod is busy with order 7.
	busy, err := all[1].Coco.Lock("order:7").Acquire(ctx)
	if err != nil {
		return err
	}
	defer busy.Release()

	for _, o := range []order{{"7", 1200}, {"8", 450}} {
		switch receipt, err := guarded(ctx, o); {
		case errors.Is(err, sdk.ErrTimeout):
			fmt.Printf("order %s: busy, code %d\n", o.ID, sdk.Code(err))
		case err != nil:
			return err
		default:
			fmt.Printf("order %s: %s\n", o.ID, receipt)
		}
	}
	return nil
}
