// Two pods move money between two accounts in opposite directions. Each needs both locks and
// names them in its own order, and they never deadlock.
package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
)

// balances stands in for a database: single reads and writes are safe, and a transfer is not.
var balances = map[string]*atomic.Int64{"alice": {}, "bob": {}}

func main() { pods.Run(2, run) }

func run(ctx context.Context, all pods.Pods) error {
	balances["alice"].Store(100)
	balances["bob"].Store(100)
	err := all.Each(ctx, func(ctx context.Context, pod pods.Pod) (err error) {
		for i := 0; i < 10 && err == nil; i++ {
			if pod.Name == "pod-1" {
				err = transfer(ctx, pod.Coco, "alice", "bob", 5)
			} else {
				err = transfer(ctx, pod.Coco, "bob", "alice", 2)
			}
		}
		return err
	})
	fmt.Println("alice has", balances["alice"].Load(), "and bob has", balances["bob"].Load())
	return err
}

func transfer(ctx context.Context, coco *sdk.Client, from, to string, amount int64) error {
	both := coco.MultiLock([]string{"account:" + from, "account:" + to}, sdk.WithWait(time.Minute))
	return both.Do(ctx, func(context.Context) error {
		source, target := balances[from].Load(), balances[to].Load()
		time.Sleep(5 * time.Millisecond) // The database takes its time.
		balances[from].Store(source - amount)
		balances[to].Store(target + amount)
		return nil
	})
}
