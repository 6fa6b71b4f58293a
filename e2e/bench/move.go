package main

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk"
)

// moveTimer times a move, which starts with the grant of one etcd lease and ends with the revocation of another.
type moveTimer struct {
	clientv3.Lease
	granted time.Time
	took    chan time.Duration
}

func (m *moveTimer) Grant(ctx context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	m.granted = time.Now()
	return m.Lease.Grant(ctx, ttl)
}

func (m *moveTimer) Revoke(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseRevokeResponse, error) {
	select {
	case m.took <- time.Since(m.granted):
	default:
	}
	return m.Lease.Revoke(ctx, id)
}

// promptRenewals is the default, except in a shrunken run, which need not wait ten seconds for a renewal.
func (p plan) promptRenewals() sdk.Option {
	return sdk.WithWatchdogInterval(max(p.timed(renewalInterval), time.Second))
}

func (t *trial) holdThroughRestart(ctx context.Context) (string, error) {
	connection, err := t.cluster.connect(&t.connections)
	if err != nil {
		return "", err
	}
	move := &moveTimer{Lease: connection.Lease, took: make(chan time.Duration, 1)}
	connection.Lease = move
	client, err := newClientOn(connection, &t.connections)
	if err != nil {
		return "", err
	}
	holds, _, err := takeMany(ctx, client, t.size, t.promptRenewals())
	if err == nil {
		err = t.cluster.restart()
	}
	if err != nil {
		return "", err
	}
	select {
	case took := <-move.took:
		_, err = releaseAll(holds)
		return fmt.Sprintf("none lost; moved to a new etcd lease in %s ms", figure(milliseconds(took))), err
	case <-holds[0].Context().Done():
		return "", context.Cause(holds[0].Context())
	}
}
