// Package etcdtest gives tests a real etcd, embedded in the test's process.
package etcdtest

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/coco/coco/internal/embedded"
)

// Server is a quiet one-member etcd on a free loopback port. It does not sync to disk.
type Server struct {
	// Client is connected to the server, and is closed with it.
	Client *clientv3.Client
	// Endpoint is the address for other clients and other processes.
	Endpoint string
}

// Start runs an etcd until the test ends. Each configure function may change its settings.
func Start(tb testing.TB, configure ...func(*embed.Config)) *Server {
	tb.Helper()
	etcd, err := embedded.Start(tb.TempDir(), configure...)
	if err != nil {
		tb.Fatalf("etcdtest: %v", err)
	}
	tb.Cleanup(etcd.Stop)
	s := &Server{Endpoint: etcd.Endpoint()}
	s.Client = s.NewClient(tb)
	return s
}

// NewClient returns a client with a connection of its own, as another pod would have. It is
// closed when the test ends.
func (s *Server) NewClient(tb testing.TB) *clientv3.Client {
	tb.Helper()
	client, err := embedded.Connect(s.Endpoint)
	if err != nil {
		tb.Fatalf("etcdtest: %v", err)
	}
	tb.Cleanup(func() { _ = client.Close() })
	return client
}
