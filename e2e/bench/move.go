package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk"
)

// move is a client's passing of its claims to new etcd leases. It starts with the grant of an etcd
// lease, and is over when the old ones have all gone.
type move struct {
	cluster *cluster
	// hold is one of the client's. There is no use in waiting once it is lost.
	hold  *sdk.Hold
	old   map[clientv3.LeaseID]bool
	began time.Time
}

// causeMove restarts etcd, and returns when the move has started.
func (c *cluster) causeMove(ctx context.Context, hold *sdk.Hold) (*move, error) {
	old, errOld := c.leasesOfClaims(ctx)
	known, errKnown := c.leases(ctx)
	if err := cmp.Or(errOld, errKnown, c.restart()); err != nil {
		return nil, err
	}
	m := &move{cluster: c, hold: hold, old: old}
	err := m.awaitLeases(ctx, func(live []clientv3.LeaseID) bool {
		return slices.ContainsFunc(live, func(id clientv3.LeaseID) bool { return !slices.Contains(known, id) })
	})
	m.began = time.Now()
	return m, err
}

// finish waits for the end of the move, and describes it.
func (m *move) finish(ctx context.Context) (string, error) {
	err := m.awaitLeases(ctx, func(live []clientv3.LeaseID) bool {
		return !slices.ContainsFunc(live, func(id clientv3.LeaseID) bool { return m.old[id] })
	})
	return fmt.Sprintf("moved in %s ms (etcd leases: %d)", figure(milliseconds(time.Since(m.began))), len(m.old)), err
}

func (m *move) awaitLeases(ctx context.Context, done func(live []clientv3.LeaseID) bool) error {
	return poll(ctx, func() (bool, error) {
		live, err := m.cluster.leases(ctx)
		return done(live), cmp.Or(m.hold.Err(), err)
	})
}

// promptRenewals is the default, except in a shrunken run, which need not wait ten seconds for a renewal.
func (p plan) promptRenewals() sdk.Option {
	return sdk.WithWatchdogInterval(max(p.timed(renewalInterval), time.Second))
}

func (t *trial) holdThroughRestart(ctx context.Context) (string, error) {
	holds, _, err := takeMany(ctx, t.one, t.size, t.promptRenewals())
	if err != nil {
		return "", err
	}
	m, err := t.cluster.causeMove(ctx, holds[0])
	if err != nil {
		return "", err
	}
	moved, err := m.finish(ctx)
	if err == nil {
		_, err = releaseAll(holds)
	}
	return "none lost; " + moved, err
}
