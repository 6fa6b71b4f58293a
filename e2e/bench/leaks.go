package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// timeLeaks looks for costs that grow with something that a program does not think of as load.
func timeLeaks(ctx context.Context, p plan) error {
	return p.play(ctx,
		scenario{"etcd: 2000 lease lengths", (*scene).onEtcd, varyLeases},
		scenario{"etcd: an inspection after 10000 crashed clients", (*scene).onEtcd, inspectAfterCrashes},
		scenario{"Redis: 2000 lease lengths", (*scene).onRedis, varyLeases},
		scenario{"Redis: an inspection after 10000 crashed clients", (*scene).onRedis, inspectAfterCrashes},
		scenario{"Redis: a dead client with 100000 locks", (*scene).onRedis, func(ctx context.Context, s *scene) (string, error) {
			return s.outliveDeadClient(ctx, s.sized(100_000))
		}})
}

// varyLeases holds locks whose lease lengths are a nanosecond apart, as lengths worked out from a deadline are.
func varyLeases(ctx context.Context, s *scene) (string, error) {
	client, err := s.clientAt(s.address())
	if err == nil {
		err = client.Ping(ctx)
	}
	if err != nil {
		return "", err
	}
	holds, before := make([]*sdk.Hold, s.sized(2_000)), runtime.NumGoroutine()
	if _, err := spread(len(holds), 16, func(i int) (err error) {
		holds[i], err = client.Lock(freshName("held"), sdk.WithLease(defaultLease-time.Duration(i))).Acquire(ctx)
		return err
	}); err != nil {
		return "", err
	}
	errSettling := pause(ctx, s.timed(time.Second))
	goroutines := runtime.NumGoroutine() - before
	seen, errInspecting := s.inspectUntil(ctx, func(census) bool { return true })
	_, err = releaseAll(holds)
	return fmt.Sprintf("%+d goroutines; leases: %d", goroutines, len(seen.leases)), cmp.Or(errSettling, errInspecting, err)
}

// inspectAfterCrashes counts the requests that `cocotop ls` needs. The crashed clients are leases with
// one claim each, which are never renewed.
func inspectAfterCrashes(ctx context.Context, s *scene) (string, error) {
	st, err := s.openStore(s.address(), &s.done)
	if err != nil {
		return "", err
	}
	clients := s.sized(10_000)
	if _, err := spread(clients, 16, func(i int) error {
		lease, err := st.Grant(ctx, store.Owner{Name: fmt.Sprint("pod-", i)}, min(s.mortalLease(), 5*time.Second))
		if err != nil {
			return err
		}
		job := store.Resource{Kind: store.KindLock, Name: freshName("job")}
		_, err = lease.Enqueue(ctx, store.Claim{Resource: job, Lease: lease.ID(), ID: 1, Weight: 1, Limit: 1, Since: time.Now()}, store.EnqueueOptions{})
		return cmp.Or(err, lease.Close(ctx, store.Abandoned))
	}); err != nil {
		return "", err
	}
	if _, err := s.inspectUntil(ctx, func(c census) bool { return len(c.leases) == 0 }); err != nil {
		return "", err
	}

	before, errBefore := s.requests(ctx)
	began := time.Now()
	seen, err := s.inspectUntil(ctx, func(census) bool { return true })
	took := time.Since(began)
	after, errAfter := s.requests(ctx)
	if err == nil && len(seen.losses) == 0 {
		err = fmt.Errorf("%d crashed clients show as no loss", clients)
	}
	return fmt.Sprintf("%.0f requests and %s ms, and it shows %d losses", after-before, figure(milliseconds(took)), len(seen.losses)),
		cmp.Or(errBefore, err, errAfter)
}
