package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/coco/coco/sdk/store"
)

const redialInterval = 200 * time.Millisecond

// refusals are the errors that trying again does not mend. An expired auth token is not among
// them: the client gets a new one.
var refusals = []error{
	rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty, rpctypes.ErrUserNotFound,
	rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge, rpctypes.ErrLeaseTTLTooLarge, rpctypes.ErrCorrupt,
}

// explain turns an error of the etcd client into one of the store contract, with its cause.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	err = rpctypes.Error(err)
	if overQuota(err) {
		return fmt.Errorf("%w: etcd's database is over its quota (compact it, defragment it and disarm the alarm): %w",
			store.ErrRefused, err)
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal) {
			return fmt.Errorf("%w: %w", store.ErrRefused, err)
		}
	}
	if s.client.Ctx() != nil && s.client.Ctx().Err() != nil {
		return fmt.Errorf("%w: the etcd client is closed: %w", store.ErrRefused, err)
	}
	if cause := s.connectionFailure(err); cause != "" {
		return fmt.Errorf("etcd: %w: %s", err, cause)
	}
	return fmt.Errorf("etcd: %w", err)
}

// connectionFailure says why there is no connection, if there is none. The client waits for one,
// and then reports only that time ran out.
func (s *Store) connectionFailure(err error) string {
	conn := s.failingConnection()
	if conn == nil || !errors.Is(err, context.DeadlineExceeded) {
		return ""
	}
	defer s.redial()
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}, grpc.WaitForReady(false))
	if st := status.Convert(err); st.Code() == codes.Unavailable {
		return st.Message()
	}
	return ""
}

// redial cuts short gRPC's reconnect back-off, which can outlast an outage and eat the rest of a lease.
func (s *Store) redial() {
	conn := s.failingConnection()
	now, last := time.Now().UnixNano(), s.redialedAt.Load()
	if conn != nil && time.Duration(now-last).Abs() > redialInterval && s.redialedAt.CompareAndSwap(last, now) {
		conn.ResetConnectBackoff()
	}
}

func (s *Store) failingConnection() *grpc.ClientConn {
	if conn := s.client.ActiveConnection(); conn != nil && conn.GetState() == connectivity.TransientFailure {
		return conn
	}
	return nil
}
