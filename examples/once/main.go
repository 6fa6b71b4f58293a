// Every pod fires the nightly job, and it runs once a night. When it fails, the next pod takes over.
package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/coco/coco/examples/internal/pods"
)

var (
	errDiskFull = errors.New("the disk is full")
	attempts    atomic.Int32
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	for _, date := range []string{"2027-01-01", "2027-01-02"} {
		err := all.Each(ctx, func(ctx context.Context, pod pods.Pod) error {
			_, err := pod.Coco.Once(ctx, "nightly-report", date, func(context.Context) error {
				return report(date)
			})
			if errors.Is(err, errDiskFull) {
				return nil // Another pod will try.
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func report(date string) error {
	if attempts.Add(1) == 1 {
		fmt.Println("the report for", date, "fails")
		return errDiskFull
	}
	fmt.Println("the report for", date, "is written")
	return nil
}
