package sdk_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// lineUp queues one waiter from each of n new clients.
func (b *bench) lineUp(n int) (pods []*rig.Pod, waiters []*rig.Waiter) {
	b.Helper()
	for range n {
		pod := b.Pod()
		pods, waiters = append(pods, pod), append(waiters, b.Line(pod.Lock("job"), job))
	}
	b.Settle()
	return pods, waiters
}

func TestInACrowdEachClientWaitsOnlyForItsTurn(t *testing.T) {
	bubble(t, func(b *bench) {
		h := b.Take(b.Pod().Lock("job"))
		pods, waiters := b.lineUp(20)
		last := pods[len(pods)-1].Link
		rig.Equal(b.Rig, "waits for a turn", last.Count(rig.AwaitTurn), 1)
		calls, start := last.Count(), b.now()
		for _, waiter := range waiters {
			b.OK(h.Release())
			h = waiter.Granted(0)
		}
		b.timeIs(start)
		rig.Equal(b.Rig, "further store calls of the last client", last.Count()-calls, 0)
	})
}

func TestALongQueueCostsFewStoreCallsForEachWaiter(t *testing.T) {
	const waiters = 1000
	each(t, map[string]int{"one client": 1, "a few": 4, "a crowd": 20}, func(b *bench, clients int) {
		var pods []*rig.Pod
		for range clients {
			pods = append(pods, b.Pod(sdk.WithWait(sdk.Forever)))
		}
		room := rig.Room{Capacity: 1}
		b.Together(waiters, func(ctx context.Context, i int) error {
			return pods[i%clients].Lock("job").Do(ctx, func(context.Context) error { return room.Visit(1, time.Millisecond) })
		})
		b.timeIs(waiters * time.Millisecond)
		calls := 0
		for _, pod := range pods {
			calls += pod.Link.Count()
		}
		b.True(calls <= 5*waiters, "%d waiters made %d store calls", waiters, calls)
	})
}

func TestAStalledWatchDelaysAWaiterByLittleMoreThanARenewalInterval(t *testing.T) {
	each(t, map[string]int{"alone": 1, "in a crowd": 12}, func(b *bench, clients int) {
		h := b.Take(b.Pod().Lock("job"))
		pods, waiters := b.lineUp(clients)
		pods[clients-1].Link.StallWatches()
		for _, waiter := range waiters {
			b.OK(h.Release())
			h = waiter.Granted(interval + 2*time.Second)
		}
	})
}

func TestARefusedWatchFailsEveryWaiterAtOnce(t *testing.T) {
	bubble(t, func(b *bench) {
		holder, pod := b.Pod(), b.Pod()
		b.Take(holder.Lock("job"))
		latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		waits := []*rig.Task{b.Go(latch.Await), b.Go(latch.Await), b.Go(func(ctx context.Context) error { return lastError(ctx, pod) })}
		for range 3 {
			waits = append(waits, b.Line(pod.Lock("job"), job).Task)
		}
		b.Settle()
		pod.Link.Down(store.ErrRefused)
		for _, wait := range waits {
			b.Is(wait.Wait(), sdk.ErrUnavailable, store.ErrRefused)
		}
		pod.Link.Heal()
		b.Within(interval, "the waiters' claims go", func() bool { return len(b.Claims(job)) == 1 })
	})
}

func TestAnUnreadableClaimBlocksItsQueueAndIsReported(t *testing.T) {
	for name, as := range flavours {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				lease, err := b.Store.Grant(b.Ctx, store.Owner{}, time.Minute)
				b.OK(err)
				for i, kind := range []store.Kind{store.KindLock, store.KindElection} {
					garbled := store.Claim{Resource: store.Resource{Kind: kind, Name: "job"}, ID: store.ClaimID(i + 1), Unreadable: true}
					b.OK(rig.Err(lease.Enqueue(b.Ctx, garbled, store.EnqueueOptions{})))
				}
				pod := b.Pod()
				reader := pod.RWLock("job").Read()
				b.Busy(reader)
				b.Is(rig.Err(reader.TryDo(b.Ctx, 0, rig.Nothing)), sdk.ErrUnreadable)
				waiter := b.Line(reader, job)
				waiter.Blocked()
				status, err := reader.Status(b.Ctx)
				b.OK(err)
				b.True(len(status.Holders) == 1 && status.Holders[0].Unreadable, "got %+v", status)
				leader, found, err := pod.Election("job").Leader(b.Ctx)
				b.True(err == nil && !found, "got the leader %+v, %v", leader, err)
				b.True(strings.Contains(pod.Log.String(), "cannot be read"), "logged %q", pod.Log)
				waiter.Granted(time.Minute)
				b.True(b.now() >= time.Minute, "it was granted at %v", b.now())
			})
		})
	}
}

func TestAWaiterHearsOfAForcedEvictionThoughAnEarlierRemovalIsStuck(t *testing.T) {
	bubbleOn(t, polled, func(b *bench) {
		h, pod := b.Take(b.Pod().Lock("job")), b.Pod(sdk.WithWait(sdk.Forever))
		evicted, cancelled := b.Line(pod.Lock("job"), job), b.Line(pod.Lock("job"), job)
		pod.Link.Next(rig.Remove, rig.Hang, rig.Fail(&store.Eviction{Forced: true}), rig.Hang)
		cancelled.Cancel()
		b.at(time.Second + time.Millisecond) // This is between two polls.
		b.OK(h.Release())
		rig.Equal(b.Rig, "claims taken away", b.mem.TakeAway(store.KindLock, "job"), 1)
		b.LostTo(evicted.Within(rig.Bound), sdk.LossEvicted)
	})
}
