package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk"
)

// These examples are the code of docs/primitives.md.

func ExampleLock_Do() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	settle := func(context.Context) error { return nil }

	err := coco.Lock("order:42", sdk.WithWait(2*time.Second)).Do(ctx, settle)
	switch {
	case errors.Is(err, sdk.ErrLost):
		fmt.Println("settle ran, and may have been cut short")
	case errors.Is(err, sdk.ErrTimeout):
		fmt.Println("someone else kept the lock; settle did not run")
	case errors.Is(err, sdk.ErrUnavailable):
		fmt.Println("the store did not answer; settle did not run")
	default:
		fmt.Println(err)
	}
	// Output: <nil>
}

func ExampleSemaphore_Do() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	export := func(context.Context) error { return nil }

	exports := coco.Semaphore("report-export", 4, sdk.WithWait(10*time.Second))
	err := exports.Do(ctx, export)
	fmt.Println(err)
	// Output: <nil>
}

func ExampleLatch_Await() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	runID, partitions, partition := "17", []string{"east"}, "east"

	fmt.Println(func() error {
		done, err := coco.Latch(ctx, "partitions:"+runID, len(partitions), time.Hour)
		if err != nil {
			return err
		}
		if err := done.CountDownOnce(ctx, partition); err != nil { // in each worker
			return err
		}
		return done.Await(ctx) // in whoever assembles the result
	}())
	// Output: <nil>
}

func ExampleElection_Observe() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	for leader, err := range coco.Election("scheduler").Observe(ctx) {
		fmt.Println(leader == sdk.Leader{}, err)
		break
	}
	// Output: true <nil>
}

func ExampleElection_Lead_again() {
	coco := newClient()
	defer coco.Close()
	ctx, address := context.Background(), "pod-a:8080"
	schedule := func(context.Context) error { return nil }

	election := coco.Election("scheduler")
	err := election.Lead(ctx, address, schedule)
	for errors.Is(err, sdk.ErrLost) { // A lost term: stand again.
		err = election.Lead(ctx, address, schedule)
	}
	fmt.Println(err)
	// Output: <nil>
}

func ExampleClient_Once_nightly() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	scheduledFor := time.Date(2027, 1, 1, 2, 0, 0, 0, time.UTC)
	sendInvoices := func(context.Context) error { return nil }

	ran, err := coco.Once(ctx, "invoices", scheduledFor.Format(time.DateOnly), sendInvoices)
	fmt.Println(ran, err)
	// Output: true <nil>
}

func ExampleHoldFrom() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	_, _ = coco.Once(ctx, "invoices", "2027-01-01", func(ctx context.Context) error {
		hold, held := sdk.HoldFrom(ctx)
		fmt.Println(held, hold.Token() > 0)
		return nil
	})
	_, held := sdk.HoldFrom(ctx)
	fmt.Println(held)
	// Output:
	// true true
	// false
}
