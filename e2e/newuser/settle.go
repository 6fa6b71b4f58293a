// Package newuser is the README's example. check.sh copies it into a module of its own.
package newuser

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
)

func settleAlone(ctx context.Context, etcdClient *clientv3.Client, id string, settle func(context.Context, string) error) error {
	st, err := etcdstore.New(etcdClient)
	if err != nil {
		return err
	}
	coco, err := sdk.New(st) // one for the whole process
	if err != nil {
		return err
	}
	defer coco.Close()

	return coco.Lock("order:"+id, sdk.WithWait(2*time.Second)).Do(ctx, func(ctx context.Context) error {
		return settle(ctx, id) // ctx ends if the lock is lost
	})
}
