package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// loginPatience is far longer than any outage that the harness causes.
const loginPatience = 2 * time.Minute

type etcdStore struct {
	*etcdstore.Store
	*mischief
}

func (s etcdStore) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	return s.wrap(s.Store.Grant(ctx, owner, ttl))
}

// spared marks the context of a request that is the pod's own, and not Coco's.
type spared struct{}

// openEtcd takes a user and a password.
func openEtcd(links, args []string, m *mischief) (backend, error) {
	cfg := clientv3.Config{
		Username: args[0], Password: args[1], DialTimeout: 2 * time.Second, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(m.intercept)},
	}
	for _, link := range links {
		_, proxy, _ := strings.Cut(link, "=")
		cfg.Endpoints = append(cfg.Endpoints, proxy)
	}
	// Logging in needs an etcd that serves, and a pod may be started in the middle of an outage.
	client, err := clientv3.New(cfg)
	for end := time.Now().Add(loginPatience); err != nil && time.Now().Before(end); client, err = clientv3.New(cfg) {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return backend{}, err
	}
	st, err := etcdstore.New(client)
	return backend{etcdStore{st, m}, etcdRegisters{client}.open}, err
}

func (m *mischief) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	send := func() error { return invoke(ctx, method, request, reply, conn, opts...) }
	if method != pb.KV_Txn_FullMethodName || ctx.Value(spared{}) != nil {
		return send()
	}
	return m.deliver(send, func(ctx context.Context) { _ = invoke(ctx, method, request, &pb.TxnResponse{}, conn) })
}

type etcdRegisters struct{ client *clientv3.Client }

func (r etcdRegisters) open(ctx context.Context, register string, hold *sdk.Hold) (seen int64, _ fencedWrite, _ error) {
	fence, err := etcdstore.Fence(hold)
	if err != nil {
		return 0, nil, err
	}
	read, err := r.client.Get(ctx, register)
	if err == nil && len(read.Kvs) > 0 {
		seen, err = strconv.ParseInt(string(read.Kvs[0].Value), 10, 64)
	}
	return seen, func(ctx context.Context, value int64) (bool, error) {
		resp, err := r.client.Txn(context.WithValue(ctx, spared{}, true)).
			If(fence).Then(clientv3.OpPut(register, strconv.FormatInt(value, 10))).Commit()
		return err == nil && resp.Succeeded, err
	}, err
}
