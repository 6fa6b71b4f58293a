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
	holds := make([]*sdk.Hold, t.size)
	// A shrunken run need not wait ten seconds for its renewal.
	renewals := sdk.WithWatchdogInterval(max(defaultLease/3/time.Duration(t.shrink), time.Second))
	if _, err := spread(t.size, 256, func(i int) (err error) {
		holds[i], err = client.Lock(freshName("held"), renewals).Acquire(ctx)
		return err
	}); err != nil {
		return "", err
	}
	t.cluster.Members[0].Kill()
	if err := t.cluster.Members[0].Start(); err != nil {
		return "", err
	}
	if _, err := t.cluster.Leader(); err != nil {
		return "", err
	}
	select {
	case took := <-move.took:
		// Release fails for a hold that was lost.
		_, err = spread(t.size, 256, func(i int) error { return holds[i].Release() })
		return fmt.Sprintf("none lost; moved to a new etcd lease in %s ms", figure(milliseconds(took))), err
	case <-holds[0].Context().Done():
		return "", context.Cause(holds[0].Context())
	}
}
