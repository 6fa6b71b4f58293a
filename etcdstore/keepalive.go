package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// keepAlivesPerStream weighs a stream's cost, which is a password check, against its slowness: a
// member passes the keep-alives of one stream to the leader one after the other.
const keepAlivesPerStream = 128

// proxyHint names the one known reason why etcd would take writes and no keep-alives.
const proxyHint = "etcd's gRPC proxy cannot pass renewals on for a user with a password, so connect to the members themselves"

var errNotRenewed = errors.New("the keep-alive was answered, but the lease was not renewed")

func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// judgeKeepAlive trusts only what a reply grants. etcd's gRPC proxy answers a keep-alive that it
// could not pass on with the time that the lease has left, and with no error.
func judgeKeepAlive(granted int64, ttl time.Duration) error {
	switch {
	case granted <= 0:
		return rpctypes.ErrLeaseNotFound
	case granted < wholeSeconds(ttl):
		return fmt.Errorf("%w: it has %d s left", errNotRenewed, granted)
	}
	return nil
}

// keepAlive makes an etcd lease last ttl again.
func (s *Store) keepAlive(ctx context.Context, id clientv3.LeaseID, ttl time.Duration) error {
	resp, err := hedged(ctx, s, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return s.client.KeepAliveOnce(ctx, id)
	})
	if err != nil {
		return err
	}
	return judgeKeepAlive(resp.TTL, ttl)
}

// keepAliveAll is keepAlive for many leases. It returns those that etcd does not know.
func (s *Store) keepAliveAll(ctx context.Context, ids []clientv3.LeaseID, ttl time.Duration) (unknown []clientv3.LeaseID, _ error) {
	var mu sync.Mutex
	parts := slices.Collect(slices.Chunk(ids, keepAlivesPerStream))
	err := eachAtOnce(ctx, len(parts), func(ctx context.Context, i int) error {
		granted, err := hedged(ctx, s, func(ctx context.Context) (map[clientv3.LeaseID]int64, error) { return s.sendKeepAlives(ctx, parts[i]) })
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, id := range parts[i] {
			if err := judgeKeepAlive(granted[id], ttl); errors.Is(err, rpctypes.ErrLeaseNotFound) {
				unknown = append(unknown, id)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return unknown, err
}

// sendKeepAlives returns the seconds that each lease was given. The etcd client would open a stream for each.
func (s *Store) sendKeepAlives(ctx context.Context, ids []clientv3.LeaseID) (map[clientv3.LeaseID]int64, error) {
	granted := make(map[clientv3.LeaseID]int64, len(ids))
	conn := s.client.ActiveConnection()
	if conn == nil {
		for _, id := range ids {
			if resp, err := s.client.KeepAliveOnce(ctx, id); err == nil {
				granted[id] = resp.TTL
			} else if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
				return nil, err
			}
		}
		return granted, nil
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wire, err := pb.NewLeaseClient(conn).LeaseKeepAlive(ctx, streamOptions...)
	if err != nil {
		return nil, clientv3.ContextError(ctx, err)
	}
	for _, id := range ids {
		if wire.Send(&pb.LeaseKeepAliveRequest{ID: int64(id)}) != nil {
			break // Recv gets the cause.
		}
	}
	for len(granted) < len(ids) {
		resp, err := wire.Recv()
		if err != nil {
			return nil, clientv3.ContextError(ctx, err)
		}
		granted[clientv3.LeaseID(resp.ID)] = resp.TTL
	}
	return granted, nil
}
