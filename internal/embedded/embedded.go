// Package embedded runs a throw-away etcd inside this process, for tests, examples and the demo.
package embedded

import (
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const startTimeout = time.Minute

// Etcd is a running one-member cluster.
type Etcd struct {
	server *embed.Etcd
	stop   sync.Once
}

// Start runs a quiet etcd on free loopback ports, with its data in dir and no syncing to disk.
func Start(dir string, configure ...func(*embed.Config)) (*Etcd, error) {
	loopback := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = loopback, loopback
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = loopback, loopback
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = true
	// A lone member has no rival, so a short election only makes it start sooner.
	cfg.TickMs, cfg.ElectionMs = 10, 100
	for _, change := range configure {
		change(cfg)
	}

	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-server.Server.ReadyNotify():
		return &Etcd{server: server}, nil
	case err = <-server.Err():
	case <-time.After(startTimeout):
		err = errors.New("not ready after " + startTimeout.String())
	}
	server.Close()
	return nil, fmt.Errorf("start etcd: %w", err)
}

// Endpoint is the host and port that clients connect to.
func (e *Etcd) Endpoint() string { return e.server.Clients[0].Addr().String() }

// Stop may be called more than once. It waits some seconds for clients that are still
// watching, so close those first.
func (e *Etcd) Stop() { e.stop.Do(e.server.Close) }

// Connect returns a client that logs nothing.
func Connect(endpoints ...string) (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	if err != nil {
		return nil, fmt.Errorf("connect to etcd at %s: %w", endpoints, err)
	}
	return client, nil
}
