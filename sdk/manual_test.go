package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coco/coco/sdk"
)

// These examples are the code of docs/primitives.md.

// The function passes on the time-out of a lock of its own. Only ran shows that it did run.
func ExampleLock_TryDo_ran() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	ledger, _ := coco.Lock("ledger").Acquire(ctx)
	defer ledger.Release()
	settle := func(ctx context.Context) error {
		return coco.Lock("ledger").Do(ctx, func(context.Context) error { return nil })
	}

	ran, err := coco.Lock("order:42").TryDo(ctx, 2*time.Second, settle)
	switch {
	case ran && err == nil:
		fmt.Println("settled")
	case ran:
		fmt.Println("settle ran, and failed or lost the lock; it may have done part of its work")
	case err == nil:
		fmt.Println("someone else kept the lock; settle did not run")
	default:
		fmt.Println("settle did not run:", err)
	}
	// Output: settle ran, and failed or lost the lock; it may have done part of its work
}

func ExampleShareHolds() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	entries := []string{"fee", "refund"}
	post := func(context.Context) error { return nil }

	account := coco.Lock("account:7", sdk.WithWait(time.Minute))
	err := account.Do(ctx, func(ctx context.Context) error {
		shared, errs := sdk.ShareHolds(ctx), make([]error, len(entries))
		var workers sync.WaitGroup
		for i := range entries {
			workers.Go(func() { errs[i] = account.Do(shared, post) })
		}
		workers.Wait()
		return errors.Join(errs...)
	})
	fmt.Println(err)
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

func ExampleElection_Run() {
	coco := newClient()
	defer coco.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	address := "pod-a:8080"
	schedule := func(context.Context) error {
		stop() // A service would work until its context ends.
		return nil
	}

	err := coco.Election("scheduler").Run(ctx, address, schedule)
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
