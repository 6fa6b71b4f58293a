package sdk_test

import (
	"context"
	"fmt"
	"time"

	"github.com/coco/coco/sdk"
)

func ExampleSchedule_Run() {
	coco := newClient()
	defer coco.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	const interval = 10 * time.Millisecond
	sendInvoices := func(_ context.Context, due time.Time) error {
		defer stop()
		_, err := fmt.Println("on the tick:", due.Equal(due.Truncate(interval)))
		return err
	}

	invoices := coco.Schedule("invoices", sdk.Every(interval), sdk.WithAttempts(5))
	err := invoices.Run(ctx, func(ctx context.Context, due time.Time) error {
		return sendInvoices(ctx, due)
	})

	fmt.Println(err)
	// Output:
	// on the tick: true
	// <nil>
}
