package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk"
)

// timeMassExpiry lets a holder die just after many records were made that last as long as its lease.
// They all fall due before that lease does, and etcd revokes about 1,000 leases a second, oldest first.
func timeMassExpiry(ctx context.Context, p plan) error {
	return p.play(ctx,
		scenario{"a dead holder after 40000 runs with a 30 s keep", (*scene).onEtcd, records{40_000, recordRun}.run},
		scenario{"a dead holder after 100000 latches of 30 s", (*scene).onEtcd, records{100_000, createLatch}.run})
}

type records struct {
	count  int
	create func(ctx context.Context, client *sdk.Client, life time.Duration) error
}

func recordRun(ctx context.Context, client *sdk.Client, life time.Duration) error {
	ran, err := client.Once(ctx, freshName("message"), "handled", work(func() {}), sdk.WithKeep(life))
	if err == nil && !ran {
		return errors.New("a new run was taken to be done")
	}
	return err
}

func createLatch(ctx context.Context, client *sdk.Client, life time.Duration) error {
	_, err := client.Latch(ctx, freshName("latch"), 1, life)
	return err
}

func (r records) run(ctx context.Context, s *scene) (string, error) {
	client, err := s.clientAt(s.address())
	if err != nil {
		return "", err
	}
	count := s.sized(r.count)
	took, err := spread(count, 256, func(int) error { return r.create(ctx, client, s.mortalLease()) })
	if err != nil {
		return "", err
	}
	m, err := s.newMortal(ctx, 1)
	if err != nil {
		return "", err
	}
	blocked, err := s.succeed(ctx, m)
	return fmt.Sprintf("blocks others for %s s with a lease of %v; the records took %s each",
		figure(blocked.Seconds()), s.mortalLease(), each(took, count)), err
}
