package sdk_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// tellingStore counts what it tells its clients of queues: one for each report, and one for each claim that it sends.
type tellingStore struct {
	store.Store
	store.Notifier
	store.CrowdWatcher
	told *atomic.Int64
}

func (s tellingStore) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	q, err := s.Store.Queue(ctx, r)
	s.told.Add(int64(1 + len(q.Claims)))
	return q, err
}

func (s tellingStore) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return s.Notifier.WatchQueue(ctx, r, func(change store.Change) {
		s.told.Add(int64(1 + len(change.Joined)))
		report(change)
	})
}

func (s tellingStore) ReadAhead(ctx context.Context, mine store.Claim, n int, known []store.Claim) (store.Ahead, error) {
	read, err := s.CrowdWatcher.ReadAhead(ctx, mine, n, known)
	s.told.Add(int64(1 + len(read.Claims)))
	return read, err
}

func (s tellingStore) WatchAhead(ctx context.Context, mine store.Claim, n int, known []store.Claim, report func(store.Ahead)) error {
	return s.CrowdWatcher.WatchAhead(ctx, mine, n, known, func(read store.Ahead) {
		s.told.Add(1)
		report(read)
	})
}

// toldForEachCycle has each client hold the resource three times, and counts during the second lap.
func toldForEachCycle(t *testing.T, clients int, handle func(pod *rig.Pod, i int) rig.Acquirer) (each int64) {
	var told, cycles, before atomic.Int64
	bubbleOn(t, func(s *memstore.Store) store.Store { return tellingStore{s, s, s, &told} }, func(b *bench) {
		handles := make([]rig.Acquirer, clients)
		for i := range handles {
			handles[i] = handle(b.Pod(sdk.WithWait(sdk.Forever)), i)
		}
		b.Together(clients, func(ctx context.Context, i int) (err error) {
			time.Sleep(time.Duration(i) * time.Microsecond)
			for lap := 0; lap < 3 && err == nil; lap++ {
				err = handles[i].Do(ctx, func(context.Context) error {
					time.Sleep(time.Millisecond)
					switch int(cycles.Add(1)) {
					case clients:
						before.Store(told.Load())
					case 2 * clients:
						each = (told.Load() - before.Load()) / int64(clients)
					}
					return nil
				})
			}
			return err
		})
	})
	return each
}

func TestANewcomerDoesNotReadTheWholeOfALongQueue(t *testing.T) {
	const ahead = 300
	for _, permits := range []int{1, 5} {
		var told atomic.Int64
		bubbleOn(t, func(s *memstore.Store) store.Store { return tellingStore{s, s, s, &told} }, func(b *bench) {
			early := b.Pod(sdk.WithWait(sdk.Forever)).Semaphore("pool", permits)
			join := func(pool *sdk.Semaphore) {
				b.Go(func(ctx context.Context) error {
					return pool.Do(ctx, func(ctx context.Context) error {
						<-ctx.Done()
						return nil
					})
				})
				synctest.Wait()
			}
			for range ahead {
				join(early)
			}
			time.Sleep(time.Second)
			before := told.Load()
			join(b.Pod(sdk.WithWait(sdk.Forever)).Semaphore("pool", permits))
			time.Sleep(time.Second)
			if n := told.Load() - before; n == 0 || n > ahead/10 {
				t.Errorf("behind %d claims on %d permits, the store told a newcomer %d things", ahead, permits, n)
			}
		})
	}
}

func TestACycleCostsNoMoreInALargeCrowdThanInASmallOne(t *testing.T) {
	for name, handle := range map[string]func(*rig.Pod, int) rig.Acquirer{
		"lock":      func(pod *rig.Pod, _ int) rig.Acquirer { return pod.Lock("job") },
		"semaphore": func(pod *rig.Pod, _ int) rig.Acquirer { return pod.Semaphore("pool", 5) },
		"read-write lock": func(pod *rig.Pod, i int) rig.Acquirer {
			if i%4 == 0 {
				return pod.RWLock("job").Write()
			}
			return pod.RWLock("job").Read()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if few, many := toldForEachCycle(t, 25, handle), toldForEachCycle(t, 120, handle); many == 0 || many > few {
				t.Errorf("for each cycle, the store told 25 clients %d things, and 120 clients %d", few, many)
			}
		})
	}
}
