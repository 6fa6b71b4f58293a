package main

import (
	"context"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/internal/testenv/etcdcluster"
)

// cluster is etcd in processes of its own, with its default settings.
type cluster struct{ *etcdcluster.Cluster }

// cleanups run in reverse order.
type cleanups []func()

func (c *cleanups) add(cleanup func()) { *c = append(*c, cleanup) }

func (c *cleanups) close() {
	for len(*c) > 0 {
		last := len(*c) - 1
		(*c)[last]()
		*c = (*c)[:last]
	}
}

func startCluster(members int) (*cluster, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	started, err := etcdcluster.StartSyncing(self, members)
	return &cluster{started}, err
}

// connect opens a connection of its own.
func (c *cluster) connect(done *cleanups) (*clientv3.Client, error) {
	client, err := embedded.Connect(c.Endpoints()...)
	if err == nil {
		done.add(func() { _ = client.Close() })
	}
	return client, err
}

func (c *cluster) usage(ctx context.Context) (usage, error) {
	// Hashing makes the member commit its batch, and so brings its size up to date.
	if _, err := c.Admin.HashKV(ctx, c.Endpoints()[0], 0); err != nil {
		return usage{}, err
	}
	status, err := c.Admin.Status(ctx, c.Endpoints()[0])
	if err != nil {
		return usage{}, err
	}
	return usage{requests: float64(status.RaftIndex), bytes: float64(status.DbSizeInUse)}, nil
}
