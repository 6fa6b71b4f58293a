package etcdstore_test

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
)

func TestNewRefusesBadArguments(t *testing.T) {
	// This client has no connection, so a call to etcd would panic.
	offline := &clientv3.Client{KV: struct{ clientv3.KV }{}, Lease: struct{ clientv3.Lease }{}, Watcher: struct{ clientv3.Watcher }{}}
	longest := etcdstore.WithPrefix(strings.Repeat("p", 1024))
	if _, err := etcdstore.New(offline, longest); err != nil {
		t.Fatal(err)
	}
	for name, bad := range map[string]struct {
		client *clientv3.Client
		option etcdstore.Option
		says   string
	}{
		"nil client":      {nil, longest, "client"},
		"zero client":     {&clientv3.Client{}, longest, "client"},
		"nil option":      {offline, nil, "option"},
		"empty prefix":    {offline, etcdstore.WithPrefix(""), "prefix"},
		"long prefix":     {offline, etcdstore.WithPrefix(strings.Repeat("p", 1025)), "1024"},
		"reserved prefix": {offline, etcdstore.WithPrefix("/coco/@/queue/"), `"@/"`},
	} {
		s, err := etcdstore.New(bad.client, bad.option)
		if s != nil || !errors.Is(err, sdk.ErrInvalidArgument) || !strings.Contains(err.Error(), bad.says) {
			t.Errorf("%s: got error %v, want an invalid argument that says %s", name, err, bad.says)
		}
	}
}

func TestPrefixesShareNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	// Each name is the tail of a later prefix, or of a key under it.
	prefixes := []string{"/app", "/app/", "/app@", "/app@@", "/app/x", "/app/x/", "/app/queue/lock/job/", "/app\xff"}
	names := []string{"job", "x/job", "@", "@/queue/lock/job"}
	known := map[string]bool{}
	for i, prefix := range prefixes {
		pod := c.pod(etcdstore.WithPrefix(prefix))
		for _, name := range names {
			c.take(pod.Lock(name))
			latch, err := pod.Latch(c.ctx, name, i+2, longLease)
			c.ok(err)
			c.ok(latch.CountDownOnce(c.ctx, "part"))
			count, err := latch.Count(c.ctx)
			c.require(err == nil && count == i+1, "prefix %q: latch %q is at %d (%v), want %d", prefix, name, count, err, i+1)
			ran, err := pod.Once(c.ctx, name, "run", func(context.Context) error { return nil })
			c.require(err == nil && ran, "prefix %q: Once %q did not run (%v)", prefix, name, err)
		}
		for _, kv := range c.everyKey().Kvs {
			key := string(kv.Key)
			c.require(known[key] || strings.HasPrefix(key, prefix+"@/"), "the store with prefix %q wrote %q", prefix, key)
			known[key] = true
		}
	}
	for _, prefix := range prefixes {
		pod := c.pod(etcdstore.WithPrefix(prefix))
		for _, name := range names {
			_ = c.busy(pod.Lock(name))
			status, err := pod.Lock(name).Status(c.ctx)
			c.require(err == nil && len(status.Holders) == 1 && len(status.Waiters) == 0,
				"prefix %q: lock %q has the status %+v (%v), want one holder", prefix, name, status, err)
		}
	}
}

func TestAFailedAttemptAddsNoRevision(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	holder, other := c.pod(), c.pod()
	c.take(holder.Lock("job"))
	c.held(holder.Semaphore("pool", 2, sdk.WithWeight(2)).Acquire(c.ctx))
	c.take(other.Lock("gives it a lease"))
	before := c.everyKey().Header.Revision
	for _, pod := range []*sdk.Client{other, holder, other} {
		_ = c.busy(pod.Lock("job"))
		_ = c.busy(pod.RWLock("job").Read())
		_, err := pod.Semaphore("pool", 2).TryAcquire(c.ctx, 0)
		c.is(err, sdk.ErrTimeout)
	}
	added := c.everyKey().Header.Revision - before
	c.require(added == 0, "failed attempts added %d revisions", added)
}

func TestAClosedEtcdClientIsARefusal(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	client := c.NewClient(t)
	pod := c.podOn(c.storeOn(client))
	c.ok(client.Close())
	_, err := pod.Lock("job").Acquire(c.ctx)
	c.is(err, sdk.ErrUnavailable)
	c.require(strings.Contains(err.Error(), "client is closed"), "the error does not name the cause: %v", err)
}

// cocoGoroutines returns the stacks of the SDK, of the store, and of the etcd client's watches.
// It sees the whole process, so its callers are not parallel tests.
func cocoGoroutines(t *testing.T) []string {
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
		return !strings.Contains(stack, "coco/sdk.(") && !strings.Contains(stack, "coco/etcdstore.(") &&
			!strings.Contains(stack, "coco/etcdstore/internal/") && !strings.Contains(stack, "client/v3.(*watch")
	})
}

func awaitNoGoroutines(t *testing.T) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		left := cocoGoroutines(t)
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("goroutines remain after every client has closed:\n%s", strings.Join(left, "\n\n"))
		}
	}
}

func TestAStoreKeepsNoGoroutineOrKeyOnceItsClientsAreClosed(t *testing.T) {
	c := startCluster(t)
	s := c.storeOn(c.Client)
	holder, waiter := c.podOn(s), c.podOn(s, sdk.WithWatchdogInterval(10*time.Millisecond))
	h := c.take(holder.Lock("job"))
	queued := c.line(waiter, "job")
	c.eventually("the check sees a watch", func() bool {
		return strings.Contains(strings.Join(cocoGoroutines(t), ""), "watches.(*stream)")
	})
	c.ok(waiter.Close())
	<-queued.done
	c.is(queued.err, sdk.ErrClosed)
	c.ok(h.Release())
	c.ok(holder.Close())

	awaitNoGoroutines(t)
	leases, err := c.Client.Leases(c.ctx)
	c.ok(err)
	keys := c.everyKey().Kvs
	c.require(len(keys) == 0 && len(leases.Leases) == 0, "left in etcd: keys %v, leases %v", keys, leases.Leases)
}
