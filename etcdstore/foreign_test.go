package etcdstore_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk"
)

var foreignValues = map[string]string{
	"empty":      "",
	"text":       "hello\x1b[2J",
	"json":       `{"v":1}`,
	"newer":      "\x02\x00\x01\x01\x01\x00\x00\x00\x00\x00",
	"cut-short":  "\x01\x00\x01\x01\x01\x00\x00\x00\x09\x00",
	"weightless": "\x01\x00\x01\x00\x01\x00\x00\x00\x00\x00",
	"overflow":   strings.Repeat("\xff", 32),
}

func TestAForeignKeyBlocksItsQueueUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	holder, waiter := c.pod(), c.pod()
	for name, value := range foreignValues {
		c.sub(name, func(c *cluster) {
			h := c.take(holder.RWLock(name).Read())
			key := defaultRoot + "queue/lock/" + name + "/" + value
			c.do(clientv3.OpPut(key, value))
			err := c.busy(waiter.RWLock(name).Read())
			c.require(strings.Contains(err.Error(), strconv.Quote(key)), "the error does not name the key: %v", err)

			next := c.line(waiter, name)
			c.ok(h.Release())
			c.keptOut(next)
			status, err := holder.Lock(name).Status(c.ctx)
			c.require(err == nil && len(status.Holders) == 1 && status.Holders[0].Unreadable, "the status is %+v (%v)", status, err)
			c.do(clientv3.OpDelete(key))
			c.granted(next)
		})
	}
}

func TestOverwritingAHoldersClaimAdmitsNobody(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	holder, waiter := c.pod(), c.pod()
	const readersClaim = "\x01\x00\x01\x01\x00\x00\x00\x00\x00\x00"
	for name, value := range map[string]string{"with junk": "junk", "with a reader's claim": readersClaim} {
		c.sub(name, func(c *cluster) {
			h := c.take(holder.Lock(name))
			key, next := c.claims(name)[0].Key, c.line(waiter, name)
			c.do(clientv3.OpPut(key, value, clientv3.WithIgnoreLease()))
			c.keptOut(next)
			next.cancel()
			c.eventually("the waiter has left", func() bool { return len(c.claims(name)) == 1 })
			_ = c.busy(waiter.RWLock(name).Read())

			next = c.line(waiter, name)
			c.ok(h.Release())
			c.granted(next)
		})
	}
}

func TestForeignKeysOutsideQueuesHarmNoLock(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	holder, other := c.pod(), c.pod()
	h := c.take(holder.Lock("job"))
	claim := c.claims("job")[0]
	lease := strconv.FormatInt(int64(claim.Lease), 16)
	for _, value := range foreignValues {
		for _, key := range []string{
			"", "junk", "queue/", "queue/lock/job", "queue/lock/%6aob/0", "queue/lock/%zz/0", "queue/new-kind/job/0",
			"lease/", "lease/" + lease, "client/" + lease, "eviction/" + lease + "/", "eviction/" + lease + "/1",
			"part/1/x", "failed/1", "run/job",
		} {
			c.do(clientv3.OpPut(defaultRoot+key, value))
		}
		_ = c.busy(other.Lock("job"))
		status, err := other.Lock("job").Status(c.ctx)
		c.require(err == nil && len(status.Holders) == 1 && len(status.Waiters) == 0, "the status is %+v (%v)", status, err)
	}
	c.ok(h.Release())
	c.take(other.Lock("job"))
	ran, err := other.Once(c.ctx, "job", "run", func(context.Context) error { return nil })
	c.require(err == nil && ran, "Once did not run (%v)", err)
}

func TestAForeignLatchIsAnErrorAndNeverOpens(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	pod := c.pod()
	for name, value := range foreignValues {
		latch, err := pod.Latch(c.ctx, name, 1, longLease)
		c.ok(err)
		// This is the one write that would take the latch to zero, were it the latch's own record.
		key := defaultRoot + "latch/" + name
		c.do(clientv3.OpPut(key, value, clientv3.WithIgnoreLease()))

		c.is(latch.Await(c.ctx), sdk.ErrUnavailable)
		_, err = pod.Latch(c.ctx, name, 1, longLease)
		c.is(err, sdk.ErrUnavailable)
		c.require(strings.Contains(err.Error(), key), "the error does not name the key: %v", err)
	}
}
