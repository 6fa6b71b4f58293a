// Package etcdproxy runs etcd's gRPC proxy inside a test, put together as `etcd grpc-proxy` does it.
package etcdproxy

import (
	"net"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/coco/coco/internal/testenv"
)

// lazyWatches starts the proxy's watch service at its first use. Where etcd has auth on, that service
// has a watch of its own refused over and over, and closing its client in the midst of that can deadlock.
type lazyWatches struct {
	pb.UnimplementedWatchServer
	start func() pb.WatchServer
}

func (w lazyWatches) Watch(stream pb.Watch_WatchServer) error { return w.start().Watch(stream) }

// Start returns the address of a proxy for the etcd at endpoint. The proxy has no user of its own.
func Start(tb testing.TB, endpoint string, opts ...grpc.DialOption) string {
	tb.Helper()
	quiet := zap.NewNop()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: quiet, DialOptions: append(opts,
		grpc.WithChainUnaryInterceptor(grpcproxy.AuthUnaryClientInterceptor), grpc.WithChainStreamInterceptor(grpcproxy.AuthStreamClientInterceptor),
	)})
	testenv.Check(tb, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(tb, err)

	kv, _ := grpcproxy.NewKvProxy(client)
	watches := lazyWatches{start: sync.OnceValue(func() pb.WatchServer {
		watches, _ := grpcproxy.NewWatchProxy(client.Ctx(), quiet, client)
		return watches
	})}
	leases, leasesEnded := grpcproxy.NewLeaseProxy(client.Ctx(), client)
	server := grpc.NewServer()
	pb.RegisterKVServer(server, kv)
	pb.RegisterWatchServer(server, watches)
	pb.RegisterLeaseServer(server, leases)
	pb.RegisterMaintenanceServer(server, grpcproxy.NewMaintenanceProxy(client))
	pb.RegisterAuthServer(server, grpcproxy.NewAuthProxy(client))
	go func() { _ = server.Serve(listener) }() // It returns when the server is stopped.
	tb.Cleanup(func() {
		server.Stop()
		_ = client.Close()
		<-leasesEnded
	})
	return listener.Addr().String()
}
