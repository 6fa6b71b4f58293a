// Two pods join a group and leave it again, one after the other. A third follows who is alive.
package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/coco/coco/examples/internal/pods"
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	next, stop := iter.Pull2(all[2].Coco.Group("api").Observe(ctx))
	defer stop()
	show := func() error {
		members, err, _ := next()
		var addresses []string
		for _, member := range members {
			addresses = append(addresses, member.Value)
		}
		fmt.Println("pod-3 sees", addresses)
		return err
	}
	if err := show(); err != nil {
		return err
	}
	return all[0].Coco.Group("api").Join(ctx, "pod-1:8080", func(ctx context.Context) error {
		if err := show(); err != nil {
			return err
		}
		// A service would serve until its context ends. This pod leaves once it has been seen.
		if err := all[1].Coco.Group("api").Join(ctx, "pod-2:8080", func(context.Context) error { return show() }); err != nil {
			return err
		}
		return show()
	})
}
