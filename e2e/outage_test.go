package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/etcdcluster"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/sdk"
)

func connect(t *testing.T, endpoints ...string) *clientv3.Client {
	t.Helper()
	client, err := embedded.Connect(endpoints...)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func newClient(t *testing.T, etcd *clientv3.Client, opts ...sdk.Option) *sdk.Client {
	t.Helper()
	st, err := etcdstore.New(etcd)
	testenv.Check(t, err)
	client, err := sdk.New(st, append(opts, sdk.WithLogger(slog.New(slog.DiscardHandler)))...)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func take(t *testing.T, lock *sdk.Lock) *sdk.Hold {
	t.Helper()
	hold, err := lock.TryAcquire(t.Context(), patience)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = hold.Release() })
	return hold
}

func TestTheDefaultLeaseRidesOut(t *testing.T) {
	t.Parallel()
	const renewalInterval, trusted = 10 * time.Second, 24 * time.Second
	for name, outage := range map[string]func(*etcdcluster.Cluster, []*proxy.Proxy) error{
		"a killed leader": func(c *etcdcluster.Cluster, _ []*proxy.Proxy) error {
			leader, err := c.Leader()
			if err == nil {
				leader.Kill()
			}
			return err
		},
		"ten seconds with etcd down": func(c *etcdcluster.Cluster, links []*proxy.Proxy) error {
			// The links end the outage, so that it is no longer where etcd is slow to start.
			over := time.After(10 * time.Second)
			setLinks(links, proxy.Fault{Refuse: true})
			err := restart(0, c.Members...)
			<-over
			setLinks(links, proxy.Fault{})
			return err
		},
		"ten seconds of silence": func(_ *etcdcluster.Cluster, links []*proxy.Proxy) error {
			setLinks(links, proxy.Silent)
			time.Sleep(10 * time.Second)
			setLinks(links, proxy.Fault{})
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := startEtcd(t, 3)
			links, endpoints := linksTo(t, cluster.Endpoints())
			// The outage finds the first of these about to renew, and the last just renewed.
			var holds []*sdk.Hold
			for i := range 3 {
				if i > 0 {
					time.Sleep(renewalInterval * 45 / 100)
				}
				holds = append(holds, take(t, newClient(t, connect(t, endpoints...)).Lock(fmt.Sprint("job-", i))))
			}
			began := time.Now()
			testenv.Check(t, outage(cluster, links))
			time.Sleep(time.Until(began.Add(trusted)))
			for _, hold := range holds {
				testenv.Check(t, hold.Release())
			}
		})
	}
}

// As it thaws, a leader may revoke the leases that it takes to have expired. This test makes sure of it.
func TestAThawedLeaderCannotEndAHold(t *testing.T) {
	t.Parallel()
	const lease = 15 * time.Second
	cluster := startEtcd(t, 3)
	leader, err := cluster.Leader()
	testenv.Check(t, err)
	hold := take(t, newClient(t, connect(t, cluster.Endpoints()...), sdk.WithLease(lease), sdk.WithWatchdogInterval(time.Second)).Lock("job"))
	claims, err := cluster.Admin.Get(t.Context(), etcdstore.DefaultPrefix+"@/queue/", clientv3.WithPrefix())
	testenv.Check(t, err)

	thaw := leader.Freeze()
	time.Sleep(lease)
	thaw()
	testenv.Eventually(t, "the end of the lease that the old leader knew", func() bool {
		_, err := cluster.Admin.Revoke(t.Context(), clientv3.LeaseID(claims.Kvs[0].Lease))
		return errors.Is(err, rpctypes.ErrLeaseNotFound)
	})
	testenv.Check(t, hold.Release())
}

// The etcd client deals its calls out to every endpoint that it has a connection to.
func TestAFrozenMemberStopsNothing(t *testing.T) {
	t.Parallel()
	server := startEtcd(t, 1).Endpoints()[0]
	for _, servers := range [][]string{{server, server}, {server, server, server}} {
		links, endpoints := linksTo(t, servers)
		etcd := connect(t, endpoints...)
		for range 20 {
			_, err := etcd.Get(t.Context(), "connected")
			testenv.Check(t, err)
		}
		links[0].Set(proxy.Silent)
		client, name := newClient(t, etcd, sdk.WithLease(8*time.Second)), fmt.Sprint("job-", len(servers))
		hold := take(t, client.Lock(name))
		renewed := time.After(7 * time.Second)
		latch, err := client.Latch(t.Context(), name, 1, time.Minute)
		testenv.Check(t, err)
		testenv.Check(t, latch.CountDown(t.Context()))
		testenv.Check(t, latch.TryAwait(t.Context(), patience))
		<-renewed
		testenv.Check(t, hold.Err())
		links[0].Set(proxy.Fault{})
	}
}

func TestAWaiterOnASlowLinkIsGrantedHoweverOftenItRenews(t *testing.T) {
	t.Parallel()
	cluster := startEtcd(t, 1)
	links, endpoints := linksTo(t, cluster.Endpoints())
	setLinks(links, proxy.Fault{Delay: 75 * time.Millisecond})
	lock := newClient(t, cluster.Admin).Lock("job")
	hold, granted := take(t, lock), make(chan error)
	waiter := newClient(t, connect(t, endpoints...), sdk.WithWatchdogInterval(100*time.Millisecond), sdk.WithWait(sdk.Forever))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	go func() { granted <- waiter.Lock("job").Do(ctx, func(context.Context) error { return nil }) }()
	awaitWaiter(t, lock)
	testenv.Check(t, hold.Release())
	testenv.Check(t, <-granted)
}

func TestAWaiterThatMissedAReleaseAndACompactionIsGranted(t *testing.T) {
	t.Parallel()
	cluster := startEtcd(t, 1)
	links, endpoints := linksTo(t, cluster.Endpoints())
	lock := newClient(t, cluster.Admin).Lock("job")
	hold, granted := take(t, lock), make(chan error)
	// No renewal comes round to mend a stuck watch.
	waiter := newClient(t, connect(t, endpoints...), sdk.WithLease(time.Hour), sdk.WithWatchdogInterval(time.Hour), sdk.WithWait(patience))
	go func() { granted <- waiter.Lock("job").Do(t.Context(), func(context.Context) error { return nil }) }()
	awaitWaiter(t, lock)
	setLinks(links, proxy.Silent)
	testenv.Check(t, hold.Release())
	testenv.Check(t, cluster.Compact(t.Context()))
	links[0].Reset()
	setLinks(links, proxy.Fault{})
	healed := time.Now()
	testenv.Check(t, <-granted)
	if took := time.Since(healed); took > patience/2 {
		t.Errorf("the waiter was granted only at the end of its wait, after %v", took)
	}
}

func awaitWaiter(t *testing.T, lock *sdk.Lock) {
	testenv.Eventually(t, "a waiter", func() bool {
		status, err := lock.Status(t.Context())
		return err == nil && len(status.Waiters) == 1
	})
}
