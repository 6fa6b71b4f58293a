package etcdcluster

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/secureetcd"
)

// EnableAuth adds the users of package secureetcd, of whom only root has rights outside the
// prefixes. It replaces Admin, so call it before anything else uses that client.
func (c *Cluster) EnableAuth(ctx context.Context, prefixes ...string) error {
	if err := secureetcd.EnableAuth(ctx, c.Admin, prefixes...); err != nil {
		return err
	}
	root, err := Connect(secureetcd.Root, c.Endpoints()...)
	if err != nil {
		return err
	}
	_ = c.Admin.Close()
	c.Admin, c.adminUser = root, secureetcd.Root
	return nil
}

// Connect returns a client that logs nothing. The user is empty while auth is off.
func Connect(user string, endpoints ...string) (*clientv3.Client, error) {
	cfg := clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()}
	if user != "" {
		cfg.Username, cfg.Password, cfg.DialTimeout = user, secureetcd.Password, testenv.Patience
	}
	return clientv3.New(cfg)
}
