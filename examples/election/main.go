// Three pods stand for one election, and each leads for a term in its turn. Any pod can ask who leads.
package main

import (
	"context"
	"fmt"

	"github.com/coco/coco/examples/internal/pods"
)

func main() { pods.Run(4, run) }

func run(ctx context.Context, all pods.Pods) error {
	candidates, onlooker := all[:3], all[3].Coco.Election("scheduler")
	err := candidates.Each(ctx, func(ctx context.Context, pod pods.Pod) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return pod.Coco.Election("scheduler").Run(ctx, pod.Name+":8080", func(ctx context.Context) error {
			leader, _, err := onlooker.Leader(ctx)
			if err != nil {
				return err // Run logs this, and stands again.
			}
			fmt.Println(pod.Name, "leads, and pod-4 finds the leader at", leader.Value)
			stop() // A service would work until ctx ends. This pod leaves, so that the next one leads.
			return nil
		})
	})
	if err != nil {
		return err
	}
	_, found, err := onlooker.Leader(ctx)
	fmt.Println("all have resigned, and someone leads:", found)
	return err
}
