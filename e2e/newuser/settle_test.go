package newuser

import (
	"context"
	"errors"
	"testing"

	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/sdk"
)

func TestOnlyOnePodSettlesAnOrder(t *testing.T) {
	etcd := etcdtest.Start(t)
	var second error
	err := settleAlone(t.Context(), etcd.Client, "17", func(ctx context.Context, id string) error {
		second = settleAlone(ctx, etcd.NewClient(t), id, func(context.Context, string) error { return nil })
		return nil
	})
	if err != nil || !errors.Is(second, sdk.ErrTimeout) {
		t.Fatalf("the first pod got %v and the second %v; want nil and a time-out", err, second)
	}
}
