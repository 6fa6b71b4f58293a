// Three pods add to one counter by reading it and writing it back. The lock keeps them from
// losing each other's updates, and the fence refuses the write of a pod that has lost the lock.
package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
)

func main() { pods.Run(3, run) }

func run(ctx context.Context, all pods.Pods) error {
	err := all.Each(ctx, func(ctx context.Context, pod pods.Pod) error {
		for range 20 {
			if err := increment(ctx, pod.Coco, pod.Etcd); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	count, err := read(ctx, all[0].Etcd)
	fmt.Println("3 pods added 20 each, and the counter is", count)
	return err
}

func increment(ctx context.Context, coco *sdk.Client, etcd *clientv3.Client) error {
	lock := coco.Lock("counter", sdk.WithWait(time.Minute))
	return lock.Do(ctx, func(ctx context.Context) error {
		count, err := read(ctx, etcd)
		if err != nil {
			return err
		}
		hold, _ := lock.HoldFrom(ctx)
		fence, err := etcdstore.Fence(hold)
		if err != nil {
			return err
		}
		reply, err := etcd.Txn(ctx).If(fence).Then(clientv3.OpPut("counter", strconv.Itoa(count+1))).Commit()
		if err == nil && !reply.Succeeded {
			return errors.New("the lock was lost, and nothing was written")
		}
		return err
	})
}

func read(ctx context.Context, etcd *clientv3.Client) (int, error) {
	reply, err := etcd.Get(ctx, "counter")
	if err != nil || len(reply.Kvs) == 0 {
		return 0, err
	}
	return strconv.Atoi(string(reply.Kvs[0].Value))
}
