package sdk_test

import (
	"context"
	"fmt"
)

func ExampleGroup() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	group := coco.Group("api")
	err := group.Join(ctx, "10.0.0.7:8080", func(ctx context.Context) error {
		members, err := group.Members(ctx) // A service would serve until ctx ends.
		for _, member := range members {
			fmt.Println(member.Value)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// 10.0.0.7:8080
	// <nil>
}

func ExamplePartitions() {
	coco := newClient()
	defer coco.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	consume := func(ctx context.Context, partition int, _ int64) error {
		if partition == coco.Partitions("orders", 64).Of("order:42") {
			fmt.Println("working on the partition of order 42")
			stop()
		}
		<-ctx.Done()
		return ctx.Err()
	}

	orders := coco.Partitions("orders", 64)
	err := orders.Run(ctx, func(ctx context.Context, partition int) error {
		hold, _ := orders.HoldFrom(ctx)
		return consume(ctx, partition, hold.Token()) // It returns when ctx ends.
	})
	fmt.Println(err)
	// Output:
	// working on the partition of order 42
	// <nil>
}
