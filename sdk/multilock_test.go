package sdk_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func TestAMultiLockThatIsKeptFromOneNameTurnsNobodyAwayFromALaterOne(t *testing.T) {
	bubble(t, func(b *bench) {
		b.Take(b.Pod().Lock("a"))
		pod := b.Pod()
		pod.Link.Next(rig.Enqueue, rig.SlowReply(time.Second))
		multi := b.Go(func(ctx context.Context) error { return b.Attempt(ctx, pod.MultiLock([]string{"a", "b"}), 0) })
		synctest.Wait()
		b.Take(pod.Lock("b"))
		b.Is(multi.Within(time.Second), sdk.ErrTimeout)
	})
}

// offerCounter counts the claims that its leases are asked to write together.
type offerCounter struct {
	*memstore.Store
	offered *atomic.Int64
}

func (s offerCounter) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	l, err := s.Store.Grant(ctx, owner, ttl)
	writer, _ := l.(store.MultiWriter)
	return offerCountingLease{l, writer, s.offered}, err
}

type offerCountingLease struct {
	store.Lease
	store.MultiWriter
	offered *atomic.Int64
}

func (l offerCountingLease) EnqueueFree(ctx context.Context, claims []store.Claim) ([]store.Placement, error) {
	l.offered.Add(int64(len(claims)))
	return l.MultiWriter.EnqueueFree(ctx, claims)
}

func TestAMultiLockThatMeetsManyBusyNamesCostsInProportionToItsSize(t *testing.T) {
	const size = 200
	for _, step := range []int{1, 2, 10} {
		var offered atomic.Int64
		bubbleOn(t, func(s *memstore.Store) store.Store { return offerCounter{s, &offered} }, func(b *bench) {
			var names []string
			var busy []*sdk.Hold
			rival := b.Pod()
			for i := range size {
				if names = append(names, fmt.Sprintf("%03d", i)); i%step == 0 {
					busy = append(busy, b.Take(rival.Lock(names[i])))
				}
			}
			lock := b.Pod().MultiLock(names, sdk.WithWait(sdk.Forever))
			multi := b.Go(func(ctx context.Context) error { return lock.Do(ctx, rig.Nothing) })
			for _, hold := range busy {
				synctest.Wait()
				b.OK(hold.Release())
			}
			b.OK(multi.Wait())
			b.True(offered.Load() <= 6*size, "with one name in %d busy, %d names took %d claims", step, size, offered.Load())
		})
	}
}

func TestAMultiLockDoesNotTakeItsOwnUnansweredClaimsForAHolder(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		pod.Link.Next(rig.Enqueue, rig.DropReply)
		pod.Link.Always(rig.Remove, rig.Hang)
		ran, err := pod.MultiLock([]string{"a", "b"}).TryDo(b.Ctx, 0, rig.Nothing)
		b.True(!ran, "it ran behind a claim")
		b.Is(err, sdk.ErrUnavailable)
		pod.Link.Heal()
		b.OK(pod.MultiLock([]string{"a", "b"}, sdk.WithWait(interval)).Do(b.Ctx, rig.Nothing))
	})
}
