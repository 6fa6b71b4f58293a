package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// laggardStore has leases that expire at one moment, and that it ends only when it is asked to reap them.
type laggardStore struct {
	*memstore.Store
	leases map[store.LeaseID]store.Lease
	expiry time.Time
}

func (s *laggardStore) Reap(ctx context.Context, lease store.LeaseID, _ []store.Claim) (time.Duration, error) {
	if left := time.Until(s.expiry); left > 0 {
		return left, nil
	}
	if err := s.leases[lease].Close(ctx, store.Lost); err != nil {
		return 0, err
	}
	return 0, store.ErrNoLease
}

func TestADeadWaitersClockDoesNotPutOffItsReaping(t *testing.T) {
	const ttl = 10 * time.Second
	for _, skew := range []time.Duration{0, ttl + 1500*time.Millisecond} {
		bubble(t, func(b *bench) {
			s := &laggardStore{Store: b.mem, leases: map[store.LeaseID]store.Lease{}, expiry: b.start.Add(ttl)}
			// The first claim holds, and the second waits.
			for _, since := range []time.Time{b.start, b.start.Add(skew)} {
				dead, err := b.mem.Grant(b.Ctx, store.Owner{Name: "dead"}, time.Hour)
				b.OK(err)
				s.leases[dead.ID()] = dead
				claim := store.Claim{Resource: job, ID: 1, Weight: 1, Limit: 1, Since: since}
				b.OK(rig.Err(dead.Enqueue(b.Ctx, claim, store.EnqueueOptions{})))
			}
			client, err := sdk.New(s)
			b.OK(err)
			defer func() { b.OK(client.Close()) }()
			b.OK(client.Lock("job", sdk.WithWait(time.Minute)).Do(b.Ctx, func(context.Context) error { return nil }))
			late := time.Since(s.expiry)
			b.True(late >= 0 && late < time.Second, "with a skew of %v, the lock was granted %v after the leases expired", skew, late)
		})
	}
}
