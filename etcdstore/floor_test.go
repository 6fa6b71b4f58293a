package etcdstore_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

func nothing(context.Context) error { return nil }

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%04d", prefix, i))
	}
	return names
}

// proposals counts the entries that etcd adds to its raft log during do.
func (c *cluster) proposals(do func()) int {
	c.Helper()
	index := func() uint64 {
		status, err := c.Client.Status(c.ctx, c.Endpoint)
		c.ok(err)
		return status.RaftIndex
	}
	before := index()
	do()
	return int(index() - before)
}

func TestOperationsTakeTheFewestCommits(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	pod := c.pod()
	once := func(run string) func() error {
		return func() error { _, err := pod.Once(c.ctx, "job", run, nothing); return err }
	}
	multi := func(names []string) func() error {
		return func() error { return pod.MultiLock(names).Do(c.ctx, nothing) }
	}
	// These leave the client with its lease, and with an etcd lease that runs share.
	c.ok(errors.Join(once("first")(), once("second")()))
	for _, step := range []struct {
		what string
		do   func() error
		most int
	}{
		{"a new run", once("third"), 2},
		{"a finished run", once("third"), 0},
		{"5 free names", multi(numbered("a", 5)), 2},
		{"1,000 free names", multi(numbered("b", 1000)), 17}, // Eight each way, and the question whether auth is on.
	} {
		got := c.proposals(func() { c.ok(step.do()) })
		c.require(got <= step.most, "%s took %d commits, want %d", step.what, got, step.most)
	}
}

func TestWritesToManyLatchesShareCommits(t *testing.T) {
	t.Parallel()
	for _, maxOps := range []uint{128, 32, 16} {
		c := startCluster(t, func(config *embed.Config) { config.MaxTxnOps = maxOps })
		const latches = 200
		// Counts are held back until all have begun, so that they are in flight together on any machine.
		var counting atomic.Bool
		var begun, all sync.WaitGroup
		begun.Add(latches)
		pod := c.podOn(c.storeOn(c.txnHook(func(*pb.TxnRequest) {
			if counting.Load() {
				begun.Wait()
			}
		})))
		handles, errs := make([]*sdk.Latch, latches), make([]error, latches)
		for i := range latches {
			// The first 21 callers create and count one and the same latch.
			all.Go(func() { handles[i], errs[i] = pod.Latch(c.ctx, fmt.Sprint(max(i, 20)), 100, time.Hour) })
		}
		all.Wait()
		c.ok(errors.Join(errs...))
		counting.Store(true)
		got := c.proposals(func() {
			for i, latch := range handles {
				all.Go(func() { begun.Done(); errs[i] = latch.CountDown(c.ctx) })
			}
			all.Wait()
		})
		c.ok(errors.Join(errs...))
		c.require(maxOps < 128 || got < latches/2, "%d parts took %d commits", latches, got)
		for i, want := range map[int]int{0: 79, 21: 99, 199: 99} {
			left, err := handles[i].Count(c.ctx)
			c.ok(err)
			c.require(left == want, "latch %d is at %d, want %d", i, left, want)
		}
	}
}

func TestWritesThatAreTooManyBytesTogetherGoAlone(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	// The delay lets writes gather, however the goroutines are scheduled.
	s := c.storeOn(c.txnHook(func(*pb.TxnRequest) { time.Sleep(50 * time.Millisecond) }))
	long := strings.Repeat("鍵", 4000)
	var latches []store.Latch
	for _, name := range numbered(long, 30) {
		l, err := c.storeOn(c.Client).CreateLatch(c.ctx, name, 2, longLease)
		c.ok(err)
		latches = append(latches, l)
	}
	var all sync.WaitGroup
	errs := make([]error, len(latches))
	for i, l := range latches {
		all.Go(func() { _, errs[i] = s.CountDown(c.ctx, l, long) })
	}
	all.Wait()
	c.ok(cmp.Or(errs...))
	for _, l := range latches {
		c.latchIs(l, 1, false)
	}
}

func TestAMultiLockFitsTheServersLimits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(config *embed.Config) { config.MaxTxnOps = 8 })
	c.ok(c.pod().MultiLock(numbered("a", 40)).Do(c.ctx, nothing))

	c = startCluster(t)
	huge := c.pod().MultiLock(numbered(strings.Repeat("鍵", 250), 130), sdk.WithNote(strings.Repeat("鍵", 1000)))
	got := c.proposals(func() { c.ok(huge.Do(c.ctx, nothing)) })
	c.require(got < 40, "130 long names took %d commits", got)
}

func TestADoubledWriteOfAMultiLockOrARunDoesNoHarm(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var double atomic.Bool
	pod := c.podOn(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		if _, isTxn := request.(*pb.TxnRequest); isTxn && double.Swap(false) {
			_ = send()
		}
		return send()
	})))
	c.ok(pod.Lock("a").Do(c.ctx, nothing))

	double.Store(true)
	hold := c.take(pod.MultiLock([]string{"a", "b", "c"}))
	for _, name := range []string{"a", "b", "c"} {
		part, _ := pod.Lock(name).HoldFrom(hold.Context())
		claims := c.claims(name)
		c.require(len(claims) == 1 && claims[0].Token == part.Token(), "%s has the claims %+v, and is held with token %d", name, claims, part.Token())
	}

	for _, want := range []bool{true, false} {
		ran, err := pod.Once(c.ctx, "job", "monday", func(context.Context) error { double.Store(true); return nil })
		c.ok(err)
		c.require(ran == want, "ran is %v", ran)
	}
}

// announces reports whether request is the announcement of a lease, by itself.
func announces(request any) bool {
	txn, isTxn := request.(*pb.TxnRequest)
	return isTxn && len(txn.Compare) == 1 && strings.Contains(string(txn.Compare[0].Key), "@/lease/")
}

func TestAFirstClaimGoesOutWithTheAnnouncementAndNeverBeforeIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	proceed := make(chan struct{})
	letThrough := sync.OnceFunc(func() { close(proceed) })
	defer letThrough()
	pod := c.podOn(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		if announces(request) {
			<-proceed
		}
		return send()
	})))

	first := c.line(pod, "job")
	claim := c.claims("job")[0]
	marker := c.do(clientv3.OpGet(defaultRoot+"lease/", clientv3.WithPrefix())).Get().Kvs
	c.require(len(marker) == 1 && marker[0].CreateRevision == claim.Token/1000, "the claim %+v was not written with its marker: %v", claim, marker)
	c.keptOut(first)
	letThrough()
	c.granted(first)
}

func TestAClaimOnALeaseWhoseGrantFailsIsNotHeld(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	proceed := make(chan struct{})
	var failed atomic.Bool
	pod := c.podOn(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		if announces(request) && !failed.Swap(true) {
			<-proceed
			return errors.New("injected")
		}
		return send()
	})))
	letThrough := sync.OnceFunc(func() { close(proceed) })
	defer letThrough()

	first := c.line(pod, "job")
	doomed := c.claims("job")[0]
	letThrough()
	hold, claims := c.granted(first), c.claims("job")
	c.require(len(claims) == 1 && claims[0].Lease != doomed.Lease && claims[0].Token == hold.Token(), "the hold's claim is not on a new lease: %+v", claims)
}

func TestAnAttemptIsNotTurnedAwayByItsClaimOnALeaseWhoseGrantFailed(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	claimed := make(chan struct{})
	noteClaim := sync.OnceFunc(func() { close(claimed) })
	var failedGrant, failedRevoke atomic.Bool
	pod := c.podOn(c.storeOn(c.interceptedClient(func(request any, send func() error) error {
		_, revokes := request.(*pb.LeaseRevokeRequest)
		_, isTxn := request.(*pb.TxnRequest)
		switch {
		case announces(request) && !failedGrant.Swap(true):
			<-claimed
			return errors.New("injected")
		case revokes && !failedRevoke.Swap(true):
			return errors.New("injected")
		case revokes:
			time.Sleep(200 * time.Millisecond)
		case isTxn:
			defer noteClaim()
		}
		return send()
	})))
	c.take(pod.Lock("job"))
}

type countedGrants struct {
	*etcdstore.Store
	grants atomic.Int64
}

func (s *countedGrants) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	s.grants.Add(1)
	return s.Store.Grant(ctx, owner, ttl)
}

func TestAStoreThatEmbedsThisOneGrantsItsOwnLeases(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	wrapper := &countedGrants{Store: c.storeOn(c.Client)}
	c.take(c.podOn(wrapper).Lock("job"))
	c.require(wrapper.grants.Load() == 1, "its Grant was called %d times", wrapper.grants.Load())
}
