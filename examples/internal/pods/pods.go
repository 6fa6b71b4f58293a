// Package pods lets an example play several pods in one process, on a throw-away etcd.
package pods

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/sdk"
)

// Pod has a connection and a lease of its own, as a real one would.
type Pod struct {
	Name string
	Coco *sdk.Client
	Etcd *clientv3.Client
}

// Pods are named pod-1, pod-2 and so on.
type Pods []Pod

// Each runs work on all the pods at once, and returns the first error.
func (pods Pods) Each(ctx context.Context, work func(context.Context, Pod) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, pod := range pods {
		group.Go(func() error { return work(ctx, pod) })
	}
	return group.Wait()
}

// Run gives example n pods, and ends the program if it fails.
func Run(n int, example func(context.Context, Pods) error) {
	if err := WithEtcd(func(ctx context.Context, endpoint string) (err error) {
		pods := make(Pods, n)
		for i := range pods {
			if pods[i], err = connect(fmt.Sprint("pod-", i+1), endpoint); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, pods[i].Coco.Close(), pods[i].Etcd.Close()) }()
		}
		return example(ctx, pods)
	}); err != nil {
		log.Fatal(err)
	}
}

// WithEtcd runs an etcd for as long as use does. Ctrl-C ends use's context.
func WithEtcd(use func(ctx context.Context, endpoint string) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "coco-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := embedded.Start(dir)
	if err != nil {
		return err
	}
	defer server.Stop()
	return use(ctx, server.Endpoint())
}

// connect is what a real program does once, at start-up.
func connect(name, endpoint string) (Pod, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return Pod{}, err
	}
	store, err := etcdstore.New(etcd)
	if err != nil {
		return Pod{}, errors.Join(err, etcd.Close())
	}
	coco, err := sdk.New(store, sdk.WithOwner(name))
	if err != nil {
		return Pod{}, errors.Join(err, etcd.Close())
	}
	return Pod{Name: name, Coco: coco, Etcd: etcd}, nil
}
