package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
)

// newClient stands for a service's start-up. Across processes, use etcdstore or redisstore.
func newClient() *sdk.Client {
	coco, err := sdk.New(memstore.New(), sdk.WithOwner("pod-a"))
	if err != nil {
		log.Fatal(err)
	}
	return coco
}

func Example() {
	coco, err := sdk.New(memstore.New()) // Across processes, use etcdstore or redisstore.
	if err != nil {
		log.Fatal(err)
	}
	defer coco.Close()

	lock := coco.Lock("order:42", sdk.WithWait(2*time.Second))
	err = lock.Do(context.Background(), func(ctx context.Context) error {
		fmt.Println("settling order 42")
		return ctx.Err() // ctx ends if the lock is lost.
	})
	fmt.Println(err)
	// Output:
	// settling order 42
	// <nil>
}

func ExampleLock_Acquire() {
	coco := newClient()
	defer coco.Close()

	hold, err := coco.Lock("ledger").Acquire(context.Background())
	if err != nil {
		fmt.Println(err)
		return
	}
	// Work under hold.Context(), and send the token along with each write.
	fmt.Println(hold.Token() > 0, hold.Context().Err())
	fmt.Println(hold.Release())
	// Output:
	// true <nil>
	// <nil>
}

// The hold's context re-enters the lock, on the goroutine that acquired it. Anyone else has to wait.
func ExampleLock_Do_reentry() {
	coco := newClient()
	defer coco.Close()
	lock := coco.Lock("account:7")
	audit := func(context.Context) error { return nil }

	_ = lock.Do(context.Background(), func(ctx context.Context) error {
		fmt.Println(lock.Do(ctx, audit))
		elsewhere := make(chan error)
		go func() { elsewhere <- lock.Do(ctx, audit) }()
		fmt.Println(errors.Is(<-elsewhere, sdk.ErrTimeout))
		return nil
	})
	// Output:
	// <nil>
	// true
}

func ExampleLock_TryDo() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	hold, _ := coco.Lock("cache-refresh").Acquire(ctx)
	defer hold.Release()

	ran, err := coco.Lock("cache-refresh").TryDo(ctx, 0, func(context.Context) error { return nil })
	fmt.Println(ran, err)
	// Output: false <nil>
}

func ExampleLock_Status() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	hold, _ := coco.Lock("migration", sdk.WithNote("schema 12")).Acquire(ctx)
	defer hold.Release()

	status, _ := coco.Lock("migration").Status(ctx)
	for _, holder := range status.Holders {
		fmt.Println(holder.Owner, holder.Note)
	}
	// Output: pod-a schema 12
}

func ExampleClient_Semaphore() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	large, err := coco.Semaphore("report-export", 4, sdk.WithWeight(3)).TryAcquire(ctx, 10*time.Second)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer large.Release()

	_, err = coco.Semaphore("report-export", 4, sdk.WithWeight(2)).TryAcquire(ctx, 0)
	fmt.Println(errors.Is(err, sdk.ErrTimeout), sdk.Code(err))
	// Output: true 40960
}

func ExampleClient_Latch() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	done, err := coco.Latch(ctx, "partitions:run-17", 2, time.Hour)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, partition := range []string{"east", "east", "west"} {
		_ = done.CountDownOnce(ctx, partition)
		left, _ := done.Count(ctx)
		fmt.Println(partition, left)
	}
	fmt.Println(done.Await(ctx))
	// Output:
	// east 1
	// east 1
	// west 0
	// <nil>
}

func ExampleClient_RWLock() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()
	prices := coco.RWLock("prices")
	reader, _ := prices.Read().Acquire(ctx)
	defer reader.Release()

	work := func(context.Context) error { return nil }
	fmt.Println(prices.Read().TryDo(ctx, 0, work))
	fmt.Println(prices.Write().TryDo(ctx, 0, work))
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleClient_MultiLock() {
	coco := newClient()
	defer coco.Close()

	accounts := []string{"account:9", "account:3"}
	_ = coco.MultiLock(accounts, sdk.WithWait(time.Second)).Do(context.Background(), func(ctx context.Context) error {
		for _, name := range accounts {
			_, held := coco.Lock(name).HoldFrom(ctx)
			fmt.Println(name, held)
		}
		return nil
	})
	// Output:
	// account:9 true
	// account:3 true
}

func ExampleElection_Lead() {
	coco := newClient()
	defer coco.Close()

	election := coco.Election("scheduler")
	_ = election.Lead(context.Background(), "10.0.0.7:8080", func(ctx context.Context) error {
		leader, _, err := election.Leader(ctx)
		fmt.Println(leader.Value)
		return err
	})
	// Output: 10.0.0.7:8080
}

func ExampleClient_Once() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	for _, day := range []string{"monday", "monday", "tuesday"} {
		ran, err := coco.Once(ctx, "invoices", day, func(context.Context) error { return nil })
		fmt.Println(day, ran, err)
	}
	// Output:
	// monday true <nil>
	// monday false <nil>
	// tuesday true <nil>
}

func ExampleGuard() {
	coco := newClient()
	defer coco.Close()

	settle := sdk.Guard(coco,
		func(id int) string { return fmt.Sprint("order:", id) },
		func(_ context.Context, id int) (string, error) { return fmt.Sprint("settled ", id), nil },
		sdk.WithWait(2*time.Second))

	fmt.Println(settle(context.Background(), 42))
	// Output: settled 42 <nil>
}

func ExampleClient_Shutdown() {
	coco := newClient()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()

	fmt.Println(coco.Shutdown(ctx))
	_, err := coco.Lock("export").Acquire(ctx)
	fmt.Println(errors.Is(err, sdk.ErrClosed))
	// Output:
	// <nil>
	// true
}
