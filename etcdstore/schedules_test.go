package etcdstore_test

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

const scheduleDir = "part/0/schedule/"

func (c *cluster) scheduleClaim(s store.Store, name string) store.Claim {
	lease := c.lease(s, goldenOwner)
	claim := store.Claim{Resource: store.Resource{Kind: store.KindSchedule, Name: name}, Lease: lease.ID(), ID: 1, Weight: 1, Limit: 1}
	placed, err := lease.Enqueue(c.ctx, claim, store.EnqueueOptions{})
	c.ok(err)
	claim.Key, claim.Token = placed.Key, placed.Token
	return claim
}

func TestScheduleRecords(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var txns atomic.Int64
	s := c.storeOn(c.txnHook(func(*pb.TxnRequest) { txns.Add(1) }))

	c.sub("they are written, in one transaction, and read in format version 1", func(c *cluster) {
		const line = "%s lease=%x %q\n"
		claim, golden := c.scheduleClaim(s, "nightly/é"), c.goldenText("testdata/schedule-v1.golden")
		before := txns.Load()
		c.ok(s.WriteSchedule(c.ctx, claim, 7, []byte("some data"), day))
		c.require(txns.Load() == before+1, "a write took %d transactions", txns.Load()-before)
		kv := c.do(clientv3.OpGet(defaultRoot+scheduleDir, clientv3.WithPrefix())).Get().Kvs[0]
		got := fmt.Sprintf(line, kv.Key, kv.Lease, regexp.MustCompile(` \d{13} `).ReplaceAllString(string(kv.Value), " 1800000000000 "))
		c.require(got == golden, "etcd has %s", got)

		var key, value string
		_, err := fmt.Sscanf(golden, line, &key, new(int64), &value)
		c.ok(err)
		c.do(clientv3.OpPut(key, value))
		record, err := s.ReadSchedule(c.ctx, "nightly/é")
		c.require(err == nil && record.Version == 7 && string(record.Data) == "some data", "read %+v (%v)", record, err)
	})

	c.sub("junk fails a read and a write, and can be removed", func(c *cluster) {
		claim, key := c.scheduleClaim(s, "spoilt"), defaultRoot+scheduleDir+"spoilt"
		c.do(clientv3.OpPut(key, "junk"))
		_, err := s.ReadSchedule(c.ctx, "spoilt")
		for _, err := range []error{err, s.WriteSchedule(c.ctx, claim, 1, nil, day)} {
			stray, is := errors.AsType[*store.StrayError](err)
			c.require(is && stray.Key == key, "got %v", err)
		}
		c.ok(s.RemoveStray(c.ctx, key))
		c.ok(s.WriteSchedule(c.ctx, claim, 1, nil, day))
	})

	c.sub("a sweep removes only those that are well overdue", func(c *cluster) {
		c.ok(s.WriteSchedule(c.ctx, c.scheduleClaim(s, "yearly"), 1, nil, 365*day))
		c.plantOn(0, scheduleDir+"overdue", "0000000000000001 %d data", 2*time.Hour)
		c.plantOn(0, scheduleDir+"skewed", "0000000000000001 %d data", 50*time.Minute)
		c.plantOn(0, scheduleDir+"junk", "junk %d data", day)
		c.ok(s.Sweep(c.ctx))
		for name, stays := range map[string]bool{"yearly": true, "overdue": false, "skewed": true, "junk": true} {
			c.require(c.has(scheduleDir+name) == stays, "%s is there: %v", name, !stays)
		}
	})
}

func TestAnUnreadableRunIsListedAndCanBeForgotten(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s := c.storeOn(c.Client)
	c.do(clientv3.OpPut(defaultRoot+"run/job/monday", "junk"))
	c.do(clientv3.OpPut(defaultRoot+"run/no-run", "junk"))
	runs, _, err := s.ListRuns(c.ctx, "", "", 10)
	c.require(err == nil && len(runs) == 1 && runs[0] == store.Run{Name: "job", Run: "monday", Unreadable: true}, "got %+v (%v)", runs, err)
	found, err := s.ForgetRun(c.ctx, "job", "monday")
	c.require(err == nil && found, "found: %v (%v)", found, err)
}
