package memstore_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func newClient(st *memstore.Store) *sdk.Client {
	coco, err := sdk.New(st)
	if err != nil {
		log.Fatal(err)
	}
	return coco
}

// Clients on one store play the pods of a service.
func Example() {
	ctx := context.Background()
	st := memstore.New()
	podA, podB := newClient(st), newClient(st)
	defer podA.Close()
	defer podB.Close()

	err := podA.Lock("export").Do(ctx, func(context.Context) error {
		_, err := podB.Lock("export").TryAcquire(ctx, 0)
		return err
	})
	fmt.Println(errors.Is(err, sdk.ErrTimeout))
	// Output: true
}

func ExampleStore_Lose() {
	st := memstore.New()
	coco := newClient(st)
	defer coco.Close()

	err := coco.Lock("export").Do(context.Background(), func(ctx context.Context) error {
		st.Lose(store.KindLock, "export")
		<-ctx.Done()
		return nil
	})
	fmt.Println(errors.Is(err, sdk.ErrLost))
	// Output: true
}

// Two holders are inside at once, and only the fencing token tells them apart.
func ExampleStore_TakeAway() {
	ctx := context.Background()
	st := memstore.New()
	podA, podB := newClient(st), newClient(st)
	defer podA.Close()
	defer podB.Close()

	stale, _ := podA.Lock("ledger").Acquire(ctx)
	defer stale.Release()
	st.TakeAway(store.KindLock, "ledger")
	fresh, _ := podB.Lock("ledger").Acquire(ctx)
	defer fresh.Release()

	fmt.Println(stale.Err(), stale.Token() < fresh.Token())
	// Output: <nil> true
}

func ExampleStore_GoOffline() {
	ctx := context.Background()
	st := memstore.New()
	coco := newClient(st)
	defer coco.Close()

	st.GoOffline()
	fmt.Println(errors.Is(coco.Ping(ctx), sdk.ErrUnavailable))
	st.GoOnline()
	fmt.Println(coco.Ping(ctx))
	// Output:
	// true
	// <nil>
}
