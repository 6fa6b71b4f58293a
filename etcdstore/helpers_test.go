package etcdstore_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

const (
	// patience bounds what should happen promptly, on a machine that may be overloaded.
	patience = 30 * time.Second
	// longLease is neither renewed nor over within a test, so no timer can mend a fault.
	longLease = time.Hour
	// defaultRoot is where a store with no options keeps its keys.
	defaultRoot = "/coco/@/"
)

// cluster is one test's etcd. Its checks end the test, so only the test's goroutine makes them.
type cluster struct {
	*testing.T
	*etcdtest.Server
	// ctx ends a test that would otherwise hang.
	ctx context.Context
}

func startCluster(t *testing.T, configure ...func(*embed.Config)) *cluster {
	t.Helper()
	return clusterOf(t, etcdtest.Start(t, configure...))
}

func clusterOf(t *testing.T, server *etcdtest.Server) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	t.Cleanup(cancel)
	return &cluster{t, server, ctx}
}

// sub runs a subtest on the same etcd.
func (c *cluster) sub(name string, test func(*cluster)) {
	c.Run(name, func(t *testing.T) { test(&cluster{t, c.Server, c.ctx}) })
}

// interceptedClient returns a client whose requests are sent by around.
func (c *cluster) interceptedClient(around func(request any, send func() error) error) *clientv3.Client {
	c.Helper()
	intercept := func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, send grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		return around(request, func() error { return send(ctx, method, request, reply, conn, opts...) })
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{c.Endpoint}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)},
	})
	c.ok(err)
	c.Cleanup(func() { _ = client.Close() })
	return client
}

func (c *cluster) txnHook(hook func(*pb.TxnRequest)) *clientv3.Client {
	c.Helper()
	return c.interceptedClient(func(request any, send func() error) error {
		if txn, ok := request.(*pb.TxnRequest); ok {
			hook(txn)
		}
		return send()
	})
}

func (c *cluster) storeOn(client *clientv3.Client, opts ...etcdstore.Option) *etcdstore.Store {
	c.Helper()
	s, err := etcdstore.New(client, opts...)
	c.ok(err)
	return s
}

// pod starts an SDK client on a store of its own.
func (c *cluster) pod(opts ...etcdstore.Option) *sdk.Client {
	c.Helper()
	return c.podOn(c.storeOn(c.Client, opts...))
}

func (c *cluster) podOn(s store.Store, opts ...sdk.Option) *sdk.Client {
	c.Helper()
	pod, err := sdk.New(s, append([]sdk.Option{
		sdk.WithLease(longLease), sdk.WithWatchdogInterval(longLease), sdk.WithLogger(slog.New(slog.DiscardHandler)),
	}, opts...)...)
	c.ok(err)
	c.Cleanup(func() { _ = pod.Close() })
	return pod
}

// lease is for calling a store without the SDK.
func (c *cluster) lease(s store.Store, owner store.Owner) store.Lease {
	c.Helper()
	l, err := s.Grant(c.ctx, owner, longLease)
	c.ok(err)
	c.Cleanup(func() { c.ok(l.Close(context.WithoutCancel(c.ctx), store.Abandoned)) })
	return l
}

// held checks that an acquisition succeeded, and releases the hold when the test ends.
func (c *cluster) held(h *sdk.Hold, err error) *sdk.Hold {
	c.Helper()
	c.ok(err)
	c.Cleanup(func() { _ = h.Release() })
	return h
}

func (c *cluster) take(lock *sdk.Lock) *sdk.Hold {
	c.Helper()
	return c.held(lock.TryAcquire(c.ctx, 0))
}

// busy checks that one attempt is turned away, and returns its error.
func (c *cluster) busy(lock *sdk.Lock) error {
	c.Helper()
	h, err := lock.TryAcquire(c.ctx, 0)
	_ = h.Release()
	c.is(err, sdk.ErrTimeout)
	return err
}

func (c *cluster) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatalf("unexpected error: %v", err)
	}
}

func (c *cluster) is(err, target error) {
	c.Helper()
	if !errors.Is(err, target) {
		c.Fatalf("got error %v, want one that matches %q", err, target)
	}
}

func (c *cluster) require(ok bool, format string, args ...any) {
	c.Helper()
	if !ok {
		c.Fatalf(format, args...)
	}
}

func (c *cluster) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		c.require(time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// do writes or reads behind the stores' backs.
func (c *cluster) do(op clientv3.Op) clientv3.OpResponse {
	c.Helper()
	resp, err := c.Client.Do(c.ctx, op)
	c.ok(err)
	return resp
}

// everyKey reads the whole etcd.
func (c *cluster) everyKey() *clientv3.GetResponse {
	c.Helper()
	return c.do(clientv3.OpGet("", clientv3.WithPrefix())).Get()
}

func (c *cluster) revoke(lease store.LeaseID) {
	c.Helper()
	_, err := c.Client.Revoke(c.ctx, clientv3.LeaseID(lease))
	c.ok(err)
}

// claims reads a lock's queue under the default prefix.
func (c *cluster) claims(name string) []store.Claim {
	c.Helper()
	q, err := c.storeOn(c.Client).Queue(c.ctx, lockNamed(name))
	c.ok(err)
	return q.Claims
}

// queuer is an Acquire in the background.
type queuer struct {
	cancel context.CancelFunc
	done   chan struct{}
	hold   *sdk.Hold
	err    error
}

// line starts an Acquire, and returns once its claim has joined the queue.
func (c *cluster) line(pod *sdk.Client, name string) *queuer {
	c.Helper()
	ahead := len(c.claims(name))
	ctx, cancel := context.WithCancel(c.ctx)
	q := &queuer{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(q.done)
		q.hold, q.err = pod.Lock(name).Acquire(ctx)
	}()
	c.Cleanup(func() {
		cancel()
		<-q.done
		_ = q.hold.Release()
	})
	c.eventually("a waiter has queued", func() bool { return len(c.claims(name)) > ahead })
	return q
}

func (q *queuer) returned() bool {
	select {
	case <-q.done:
		return true
	default:
		return false
	}
}

func (c *cluster) granted(q *queuer) *sdk.Hold {
	c.Helper()
	c.eventually("a waiter returns", q.returned)
	c.ok(q.err)
	return q.hold
}

// keptOut gives the waiters a chance to return, and checks that none does.
func (c *cluster) keptOut(waiters ...*queuer) {
	c.Helper()
	time.Sleep(50 * time.Millisecond)
	for _, q := range waiters {
		if q.returned() {
			c.Fatalf("a waiter returned before its turn, with the token %d and the error %v", q.hold.Token(), q.err)
		}
	}
}

func lockNamed(name string) store.Resource { return store.Resource{Kind: store.KindLock, Name: name} }
