package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func TestReentryMakesNoStoreCall(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		write, read := b.Take(pod.MultiLock([]string{"a", "b"})), b.Take(pod.RWLock("c").Read())
		b.at(time.Second)
		before := pod.Link.Count()
		ctx := read.Bind(write.Context())
		for _, lock := range []*sdk.Lock{
			pod.Lock("a"), pod.Lock("a", sdk.WithLease(time.Hour)), pod.RWLock("b").Read(), pod.MultiLock([]string{"b", "a"}), pod.RWLock("c").Read(),
		} {
			ctx = b.Held(lock.Acquire(ctx)).Context()
			b.OK(lock.Do(ctx, rig.Nothing))
		}
		b.at(2 * time.Second)
		rig.Equal(b.Rig, "store calls", pod.Link.Count()-before, 0)
	})
}

func TestReentryKeepsTheFirstTimeLimit(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		outer := b.Take(pod.Lock("job", sdk.WithMaxHold(time.Minute)))
		b.at(time.Minute / 2)
		inner := b.Held(pod.Lock("job", sdk.WithMaxHold(time.Hour)).Acquire(outer.Context()))
		b.endsAt(inner.Context(), time.Minute, sdk.ErrLost)
	})
}

func TestSiblingsUnderOneHoldWaitInOrderUnderTheUsualRules(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job", sdk.WithWait(time.Hour))
		outer := b.Take(lock)
		var siblings []*rig.Work
		for range 4 {
			siblings = append(siblings, b.Work(func(ctx context.Context, fn func(context.Context) error) error {
				return lock.Do(sdk.ShareHolds(outer.Bind(ctx)), fn)
			}))
			b.Settle()
		}
		took, err := timed(func() error { return b.Attempt(outer.Context(), lock, time.Second) })
		b.Is(err, sdk.ErrTimeout)
		rig.Equal(b.Rig, "the wait", took, time.Second)
		siblings[1].Cancel()
		b.Is(siblings[1].Wait(), sdk.ErrInterrupted)
		b.OK(siblings[0].Finish(nil))
		siblings[2].Entered(0)
		siblings[3].KeptOut()
		b.mem.Lose(store.KindLock, "job")
		b.Is(siblings[3].Wait(), sdk.ErrLost)
	})
}

func TestAReleasedHoldNoLongerCounts(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job")
		old := b.Take(lock)
		detached, cancel := context.WithCancel(context.WithoutCancel(old.Context()))
		defer cancel()
		b.OK(old.Release())
		next := b.Held(lock.TryAcquire(detached, 0))
		b.True(next.Token() > old.Token(), "the token %d follows %d", next.Token(), old.Token())
		b.Is(b.Attempt(detached, lock, 0), sdk.ErrTimeout)
	})
}

func TestTwoReadersOfANestDoNotDeadlockOverAWrite(t *testing.T) {
	bubble(t, func(b *bench) {
		rw := b.Pod().RWLock("job", sdk.WithWait(sdk.Forever))
		outer := b.Take(rw.Write())
		first, second := b.Held(rw.Read().Acquire(outer.Context())), b.Held(rw.Read().Acquire(outer.Context()))
		writer := b.Work(func(ctx context.Context, fn func(context.Context) error) error {
			return rw.Write().Do(sdk.ShareHolds(first.Bind(ctx)), fn)
		})
		writer.KeptOut()
		b.Is(b.Attempt(second.Context(), rw.Write(), time.Hour), sdk.ErrUpgrade)
		b.OK(second.Release())
		b.OK(writer.Finish(nil))
	})
}

func TestReleasingAHoldInterruptsThoseWhoWaitToReenterIt(t *testing.T) {
	bubble(t, func(b *bench) {
		lock := b.Pod().Lock("job", sdk.WithWait(sdk.Forever))
		outer := b.Take(lock)
		inner := b.Held(lock.Acquire(outer.Bind(b.Ctx)))
		sibling := b.Work(func(ctx context.Context, fn func(context.Context) error) error {
			return lock.Do(sdk.ShareHolds(outer.Bind(ctx)), fn)
		})
		sibling.KeptOut()
		b.OK(outer.Release())
		b.Is(sibling.Wait(), sdk.ErrInterrupted)
		b.Queued(job, 1)
		b.OK(inner.Release())
		b.Queued(job, 0)
	})
}
