package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk"
)

func serve(ctx context.Context, coco *sdk.Client, replica, _ int) error {
	return coco.Group("checkout").Join(ctx, fmt.Sprintf("10.0.0.%d", 10+replica), func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	})
}

// consume takes a few seconds to hand a partition over, so that a rebalance can be watched.
func consume(ctx context.Context, coco *sdk.Client, _, _ int) error {
	return coco.Partitions("events", 64).Run(ctx, func(owning context.Context, _ int) error {
		<-owning.Done()
		if errors.Is(context.Cause(owning), sdk.ErrMoved) {
			retry.Sleep(ctx, time.Second+rand.N(4*time.Second))
		}
		return nil
	})
}

// sendInvoices fails at every fourth run of a pod.
func sendInvoices(ctx context.Context, coco *sdk.Client, _, _ int) error {
	runs := 0
	return coco.Schedule("invoices", sdk.Every(8*time.Second)).Run(ctx, func(ctx context.Context, _ time.Time) error {
		if runs++; runs%4 == 0 {
			return errors.New("the mail server refused the connection")
		}
		return workFor(2 * time.Second)(ctx)
	})
}
