package etcdstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"golang.org/x/sync/errgroup"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk/store"
)

func (c *cluster) newLatch(s *etcdstore.Store, count int) store.Latch {
	c.Helper()
	l, err := s.CreateLatch(c.ctx, c.Name(), count, longLease)
	c.ok(err)
	return l
}

// countTogether sends parts from 100 goroutines of each store.
func (c *cluster) countTogether(l store.Latch, each int, stores ...*etcdstore.Store) {
	c.Helper()
	var all errgroup.Group
	for i := range 100 * len(stores) {
		all.Go(func() (err error) {
			for j := 0; j < each && err == nil; j++ {
				_, err = stores[i%len(stores)].CountDown(c.ctx, l, fmt.Sprint(i, "/", j))
			}
			return err
		})
	}
	c.ok(all.Wait())
}

func (c *cluster) batch(s *etcdstore.Store, l store.Latch, parts ...string) {
	c.Helper()
	c.ok(s.CountBatch(c.ctx, l, parts...))
}

func (c *cluster) latchIs(l store.Latch, remaining int, failed bool) {
	c.Helper()
	got, err := c.storeOn(c.Client).ReadLatch(c.ctx, l.Name)
	c.require(err == nil && got.Count == l.Count && got.Remaining == remaining && got.Failed == failed,
		"got %+v (%v), want %d of %d to come and failed=%v", got, err, remaining, l.Count, failed)
}

func (c *cluster) revision() int64 { return c.do(clientv3.OpGet("none")).Get().Header.Revision }

func TestPartsThatComeTogetherShareCommits(t *testing.T) {
	t.Parallel()
	for _, maxOps := range []uint{128, 16} {
		t.Run(fmt.Sprint(maxOps, " operations"), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, func(cfg *embed.Config) { cfg.MaxTxnOps = maxOps })
			// The delay lets parts gather, however the goroutines are scheduled.
			s := c.storeOn(c.txnHook(func(*pb.TxnRequest) { time.Sleep(5 * time.Millisecond) }))
			l := c.newLatch(s, 501)
			before := c.revision()
			c.countTogether(l, 5, s)
			commits := c.revision() - before
			c.require(commits <= 100, "500 parts took %d commits", commits)
			c.latchIs(l, 1, false)
		})
	}
}

func TestPartsCountOnServersThatTakeFewOperations(t *testing.T) {
	t.Parallel()
	for _, maxOps := range []uint{4, 8} {
		c := startCluster(t, func(cfg *embed.Config) { cfg.MaxTxnOps = maxOps })
		s := c.storeOn(c.Client)
		l := c.newLatch(s, 101)
		c.countTogether(l, 1, s)
		c.latchIs(l, 1, false)
	}
}

func TestCountingInBatches(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.sub("a lone part is one request, though others send batches", func(c *cluster) {
		var requests atomic.Int64
		s, other := c.storeOn(c.interceptedClient(func(_ any, send func() error) error {
			requests.Add(1)
			return send()
		})), c.storeOn(c.Client)
		l := c.newLatch(s, 100)
		lone := func(part string) {
			c.Helper()
			requests.Store(0)
			_, err := s.CountDown(c.ctx, l, part)
			c.require(err == nil && requests.Load() == 1, "the part %q took %d requests (%v)", part, requests.Load(), err)
		}
		lone("first")
		c.batch(other, l, "a", "b")
		_, err := s.ReadLatch(c.ctx, l.Name)
		c.ok(err)
		lone("after a batch")
		c.batch(other, l, "c", "d", "e")
		lone("after a batch that it has not seen")
		lone("first")
		c.latchIs(l, 92, false)
	})
	c.sub("a stream of batches starves no part and no failure", func(c *cluster) {
		other := c.storeOn(c.Client)
		l, sent := c.newLatch(other, 1000), 0
		s := c.storeOn(c.txnHook(func(txn *pb.TxnRequest) {
			if len(txn.Compare) > 0 && other.CountBatch(c.ctx, l, fmt.Sprint(sent), fmt.Sprint(sent+1)) == nil {
				sent += 2
			}
		}))
		_, err := s.CountDown(c.ctx, l, "part")
		c.require(err == nil && sent == 4, "the part waited for %d others (%v)", sent, err)
		_, err = s.FailLatch(c.ctx, l, "cause")
		c.require(err == nil && sent == 12, "the failure waited until %d parts had come (%v)", sent, err)
		c.latchIs(l, 987, true)
		c.released(l).sees(987, true)
	})
	c.sub("clients that compete stop at zero", func(c *cluster) {
		stores := []*etcdstore.Store{c.storeOn(c.Client), c.storeOn(c.Client), c.storeOn(c.Client)}
		l := c.newLatch(stores[0], 450)
		c.countTogether(l, 2, stores...)
		c.released(l).sees(0, false)
		parts, _, err := stores[0].ListParts(c.ctx, l, "")
		c.require(err == nil && len(parts) == 450, "%d parts have counted (%v)", len(parts), err)
	})
	c.sub("doubled and late transactions change nothing", func(c *cluster) {
		var mu sync.Mutex
		var sent []*pb.TxnRequest
		l := c.newLatch(c.storeOn(c.Client), 300)
		c.countTogether(l, 2, c.storeOn(c.interceptedClient(func(request any, send func() error) error {
			if txn, ok := request.(*pb.TxnRequest); ok {
				mu.Lock()
				sent = append(sent, txn)
				mu.Unlock()
			}
			_ = send()
			return send()
		})))
		for _, txn := range slices.Backward(sent) {
			_, err := pb.NewKVClient(c.Client.ActiveConnection()).Txn(c.ctx, txn)
			c.ok(err)
		}
		c.latchIs(l, 100, false)
	})
	c.sub("WithoutLatchBatches", func(c *cluster) {
		s := c.storeOn(c.Client, etcdstore.WithoutLatchBatches())
		l := c.newLatch(s, 200)
		before := c.revision()
		c.countTogether(l, 1, s)
		c.require(c.revision()-before == 100, "100 parts took %d commits", c.revision()-before)
	})
}

// releasedClient makes the first release's requests on a latch, in an order that a test chooses. The release itself
// runs beside this version in package e2e.
type releasedClient struct {
	*cluster
	// joined is the latch as it was when the client joined.
	joined store.Latch
	key    string
}

func (c *cluster) released(l store.Latch) *releasedClient {
	return &releasedClient{c, l, defaultRoot + "latch/" + url.PathEscape(l.Name)}
}

func (r *releasedClient) write(marker string, put clientv3.Op) {
	r.do(clientv3.OpTxn([]clientv3.Cmp{
		clientv3.Compare(clientv3.Version(r.key), "<", r.joined.Count+1),
		clientv3.Compare(clientv3.CreateRevision(r.failedKey()), "=", 0),
		clientv3.Compare(clientv3.CreateRevision(marker), "=", 0),
	}, []clientv3.Op{clientv3.OpPut(marker, "", clientv3.WithLease(clientv3.LeaseID(r.joined.ID))), put}, nil))
}

func (r *releasedClient) failedKey() string {
	return fmt.Sprintf("%sfailed/%x", defaultRoot, int64(r.joined.ID))
}

func (r *releasedClient) countDown(part string) {
	r.write(fmt.Sprintf("%spart/%x/%s", defaultRoot, int64(r.joined.ID), part),
		clientv3.OpPut(r.key, "", clientv3.WithIgnoreValue(), clientv3.WithIgnoreLease()))
}

func (r *releasedClient) fail() {
	value := fmt.Sprintf(`{"v":1,"count":%d,"expires_ms":%d,"failed":true}`, r.joined.Count, r.joined.Expires.UnixMilli())
	r.write(r.failedKey(), clientv3.OpPut(r.key, value, clientv3.WithIgnoreLease()))
}

func (r *releasedClient) sees(remaining int, failed bool) {
	r.Helper()
	kv := r.do(clientv3.OpGet(r.key)).Get().Kvs[0]
	var record struct {
		Count  int  `json:"count"`
		Failed bool `json:"failed"`
	}
	r.ok(json.Unmarshal(kv.Value, &record))
	got := record.Count - int(kv.Version-1)
	if record.Failed {
		got++
	}
	r.require(got == remaining && record.Failed == failed, "the release reads %d to come from %s, want %d and failed=%v", got, kv.Value, remaining, failed)
}

// Each case begins with a latch of 5, of which a batch has counted 3 since the released client joined.
func TestAReleasedClientOnALatchWithBatches(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s := c.storeOn(c.Client)
	for name, test := range map[string]struct {
		play      func(*releasedClient)
		remaining int
		failed    bool
		// misled says that the release reads something else until this version has read the latch.
		misled bool
	}{
		"counts a part once":  {remaining: 1, play: func(r *releasedClient) { r.countDown("a"); r.countDown("d") }},
		"sends the last part": {play: func(r *releasedClient) { r.countDown("d"); r.countDown("e") }},
		"is stopped by a last batch": {play: func(r *releasedClient) {
			r.batch(s, r.joined, "d", "e")
			r.countDown("f")
			r.fail()
		}},
		"is stopped by a last part": {play: func(r *releasedClient) {
			r.countDown("d")
			r.batch(s, r.joined, "e")
			r.countDown("f")
			r.fail()
		}},
		"is stopped by a failure": {remaining: 2, failed: true, play: func(r *releasedClient) {
			_, err := s.FailLatch(r.ctx, r.joined, "")
			r.ok(err)
			r.countDown("d")
		}},
		"fails it": {remaining: 2, failed: true, misled: true, play: (*releasedClient).fail},
		"goes past zero": {misled: true, play: func(r *releasedClient) {
			for _, part := range []string{"d", "e", "f", "g", "h"} {
				r.countDown(part)
			}
		}},
		"fails it after zero": {misled: true, play: func(r *releasedClient) { r.countDown("d"); r.countDown("e"); r.fail() }},
	} {
		c.sub(name, func(c *cluster) {
			l := c.newLatch(s, 5)
			r := c.released(l)
			c.batch(s, l, "a", "b", "c")
			r.sees(2, false)
			if test.play(r); !test.misled {
				r.sees(test.remaining, test.failed)
			}
			c.latchIs(l, test.remaining, test.failed)
			r.sees(test.remaining, test.failed)
			c.latchIs(l, test.remaining, test.failed)
		})
	}
}

func TestTheFormatOfLatchesWithBatches(t *testing.T) {
	t.Parallel()
	const file = "testdata/format-v1-batches.golden"
	c := startCluster(t)
	s := c.storeOn(c.numberingLeases())
	want := []store.Latch{
		{Name: "counting", ID: 0xa1, Count: 5, Remaining: 3, Expires: goldenTime},
		{Name: "open", ID: 0xa2, Count: 2, Expires: goldenTime},
		{Name: "broken", ID: 0xa3, Count: 5, Remaining: 3, Expires: goldenTime, Failed: true, Cause: "disk full"},
	}
	for _, w := range want {
		l, err := s.CreateLatch(c.ctx, w.Name, w.Count, time.Hour)
		c.ok(err)
		if c.batch(s, l, "a", "b"); w.Failed {
			_, err = s.FailLatch(c.ctx, l, w.Cause)
			c.ok(err)
		}
	}
	c.equalsGolden(file)

	c = startCluster(t)
	c.loadGolden(file)
	for _, w := range want {
		got, err := c.storeOn(c.Client).CountDown(c.ctx, w, "a")
		c.require(err == nil && got == w, "got the latch %+v (%v), want %+v", got, err, w)
	}
}

// etcd's limit may have been lowered since the batches, and a part then needs five operations.
func TestAPartThatCannotFitATransactionIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(cfg *embed.Config) { cfg.MaxTxnOps = 4 })
	c.loadGolden("testdata/format-v1-batches.golden")
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	var requests atomic.Int64
	s := c.storeOn(c.txnHook(func(*pb.TxnRequest) {
		if requests.Add(1) > 10 {
			cancel()
		}
	}))
	l, err := s.ReadLatch(ctx, "counting")
	c.ok(err)
	_, err = s.CountDown(ctx, l, "c")
	c.is(err, store.ErrRefused)
	c.latchIs(l, 3, false)
}
