package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk"
)

const defaultLease = 30 * time.Second

// trial is one growth run at one size, with two clients of its own.
type trial struct {
	plan
	cluster     *cluster
	size        int
	one, other  *sdk.Client
	connections cleanups
}

// timeGrowth runs each case at a tenth of its size and at its size. A case fails if its result
// is wrong, never for being slow.
func timeGrowth(ctx context.Context, p plan) error {
	c, err := startCluster(1)
	if err != nil {
		return err
	}
	defer c.Stop()
	p = p.paced(5, time.Second)
	p.tableHead("case", "size", "result")
	for _, growth := range []struct {
		name string
		size int
		run  func(*trial, context.Context) (string, error)
	}{
		{"locks held for three leases", 100_000, (*trial).holdMany},
		{"locks held through a restart of etcd", 100_000, (*trial).holdThroughRestart},
		{"waiters on one lock", 10_000, (*trial).drainWaiters},
		{"permits under churn", 1_000, (*trial).churnPermits},
		{"parts of a latch", 10_000, (*trial).countDown},
		{"cycles of one name, no compaction", 200_000, (*trial).wearOneName},
		{"names used once", 1_000_000, (*trial).useManyNames},
		{"names busy in another client", 200, (*trial).besideTraffic},
	} {
		if !p.rows.MatchString(growth.name) {
			continue
		}
		for _, size := range []int{growth.size / 10, growth.size} {
			t := &trial{plan: p, cluster: c, size: max(size/p.shrink, 10)}
			found, err := t.run(ctx, growth.run)
			if err != nil {
				return fmt.Errorf("%s: %w", growth.name, err)
			}
			p.tableRow(growth.name, fmt.Sprint(t.size), found)
		}
	}
	return nil
}

func (t *trial) run(ctx context.Context, run func(*trial, context.Context) (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	defer t.connections.close()
	var errOne, errOther error
	t.one, errOne = t.cluster.newClient(&t.connections)
	t.other, errOther = t.cluster.newClient(&t.connections)
	if err := errors.Join(errOne, errOther, t.cluster.Compact(ctx)); err != nil {
		return "", err
	}
	return run(t, ctx)
}

// spread calls do for 0 to n-1 on a number of goroutines, and returns how long that took.
func spread(n, goroutines int, do func(i int) error) (time.Duration, error) {
	began := time.Now()
	var next atomic.Int64
	err := inParallel(goroutines, func(int) error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	})
	return time.Since(began), err
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func each(d time.Duration, n int) string { return figure(d.Seconds()*1e6/float64(n)) + " µs" }

type keepAliveCounter struct {
	clientv3.Lease
	sent atomic.Int64
}

func (c *keepAliveCounter) KeepAliveOnce(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	c.sent.Add(1)
	return c.Lease.KeepAliveOnce(ctx, id)
}

func (t *trial) holdMany(ctx context.Context) (string, error) {
	connection, err := t.cluster.connect(&t.connections)
	if err != nil {
		return "", err
	}
	keepAlives := &keepAliveCounter{Lease: connection.Lease}
	connection.Lease = keepAlives
	client, err := newClientOn(connection, &t.connections)
	if err != nil {
		return "", err
	}
	holds, before := make([]*sdk.Hold, t.size), heapBytes()
	acquiring, err := spread(t.size, 256, func(i int) (err error) {
		if holds[i], err = client.Lock(freshName("held")).Acquire(ctx); err == nil {
			holds[i].Context()
		}
		return err
	})
	if err != nil {
		return "", err
	}
	heap, sent, holding := heapBytes()-before, keepAlives.sent.Load(), t.timed(3*defaultLease)
	time.Sleep(holding)
	sent = keepAlives.sent.Load() - sent
	releasing, err := releaseAll(holds)
	return fmt.Sprintf("none lost; %d keep-alives in %v; each takes %s bytes of heap, %s to acquire and %s to release",
		sent, holding, figure(heap/float64(t.size)), each(acquiring, t.size), each(releasing, t.size)), err
}

func (t *trial) drainWaiters(ctx context.Context) (string, error) {
	name, quitters := freshName("queue"), t.size/10
	first, err := t.other.Lock(name).Acquire(ctx)
	if err != nil {
		return "", err
	}
	quitting, quit := context.WithCancel(ctx)
	defer quit()
	var tokens []int64 // Guarded by the lock under test.
	finished, before, began := make(chan error, 1), heapBytes(), time.Now()
	go func() {
		finished <- inParallel(t.size, func(i int) error {
			ctx := ctx
			if i%10 == 9 {
				ctx = quitting
			}
			hold, err := t.one.Lock(name).Acquire(ctx)
			if err != nil {
				if ctx == quitting && errors.Is(err, sdk.ErrInterrupted) {
					return nil
				}
				return err
			}
			tokens = append(tokens, hold.Token())
			return hold.Release()
		})
	}()
	if err := t.cluster.awaitClaims(ctx, "lock", t.size+1); err != nil {
		return "", err
	}
	queuing, heap := time.Since(began), heapBytes()-before

	began = time.Now()
	quit()
	if err := t.cluster.awaitClaims(ctx, "lock", t.size+1-quitters); err != nil {
		return "", err
	}
	cancelling := time.Since(began)

	began = time.Now()
	if err := errors.Join(first.Release(), <-finished); err != nil {
		return "", err
	}
	if len(tokens) != t.size-quitters || !slices.IsSorted(tokens) {
		return "", fmt.Errorf("%d of %d waiters entered, or not in order", len(tokens), t.size-quitters)
	}
	return fmt.Sprintf("in order; each takes %s bytes of heap, %s to queue, %s to drain, and %s to cancel for a tenth at once",
		figure(heap/float64(t.size)), each(queuing, t.size), each(time.Since(began), len(tokens)), each(cancelling, quitters)), nil
}

func (t *trial) churnPermits(ctx context.Context) (string, error) {
	name, cycles := freshName("permits"), 20*t.size
	var inside atomic.Int64
	took, err := spread(cycles, t.size*3/2, func(i int) error {
		return t.either(i).Semaphore(name, t.size, sdk.WithWait(sdk.Forever)).Do(ctx, func(context.Context) error {
			defer inside.Add(-1)
			if inside.Add(1) > int64(t.size) {
				return errOverlap
			}
			time.Sleep(time.Millisecond)
			return nil
		})
	})
	return fmt.Sprintf("never exceeded by %d goroutines; %s a cycle", t.size*3/2, each(took, cycles)), err
}

func (t *trial) either(i int) *sdk.Client { return []*sdk.Client{t.one, t.other}[i%2] }

func (t *trial) countDown(ctx context.Context) (string, error) {
	name, waiters := freshName("latch"), t.size/10
	counting, errCounting := t.one.Latch(ctx, name, t.size, time.Hour)
	awaited, errAwaited := t.other.JoinLatch(ctx, name)
	if err := errors.Join(errCounting, errAwaited); err != nil {
		return "", err
	}
	var sent atomic.Int64
	opened := make(chan error, 1)
	go func() {
		opened <- inParallel(waiters, func(int) error {
			if err := awaited.Await(ctx); err != nil || sent.Load() == int64(t.size) {
				return err
			}
			return errors.New("the latch opened early")
		})
	}()
	if err := t.cluster.awaitClaims(ctx, "latch", waiters); err != nil {
		return "", err
	}
	took, err := spread(t.size, 100, func(i int) error {
		sent.Add(1)
		return counting.CountDownOnce(ctx, fmt.Sprint("part-", i))
	})
	if err != nil {
		return "", err
	}
	began := time.Now()
	err = <-opened
	return fmt.Sprintf("%s a part from 100 goroutines; %d waiters were through %s ms after the last",
		each(took, t.size), waiters, figure(milliseconds(time.Since(began)))), err
}

func (t *trial) wearOneName(ctx context.Context) (string, error) {
	worn, cycle := freshName("worn"), lockCycle(t.one)
	if _, err := spread(t.size, 32, func(int) error { return cycle(ctx, worn, func() {}) }); err != nil {
		return "", err
	}
	// The worn name and a fresh one take turns, so that both meet the same server and disk.
	var ratios []string
	for _, goroutines := range []int{1, 32} {
		var took [2]time.Duration
		for range 10 {
			for i, name := range []string{freshName("fresh"), worn} {
				d, err := spread(max(100/t.shrink, 1)*goroutines, goroutines, func(int) error { return cycle(ctx, name, func() {}) })
				if err != nil {
					return "", err
				}
				took[i] += d
			}
		}
		ratios = append(ratios, fmt.Sprintf("%sx with %d", figure(took[0].Seconds()/took[1].Seconds()), goroutines))
	}
	return "speed against a fresh name, by goroutines: " + strings.Join(ratios, ", "), nil
}

func (t *trial) useManyNames(ctx context.Context) (string, error) {
	cycle := lockCycle(t.one)
	// A hundredth of the names have a second claim, and so a watch.
	use := func(i int) error {
		name := freshName("once")
		if i%100 != 0 {
			return cycle(ctx, name, func() {})
		}
		return inParallel(2, func(int) error { return cycle(ctx, name, func() {}) })
	}
	settled := func() (heap float64, goroutines int) {
		time.Sleep(t.timed(5 * time.Second))
		return heapBytes(), runtime.NumGoroutine()
	}
	if _, err := spread(min(t.size, 1000), 256, use); err != nil {
		return "", err
	}
	heapBefore, goroutinesBefore := settled()
	took, err := spread(t.size, 256, use)
	heap, goroutines := settled()
	return fmt.Sprintf("%s a name; afterwards %+.0f KB of heap and %+d goroutines",
		each(took, t.size), (heap-heapBefore)/1000, goroutines-goroutinesBefore), err
}

// besideTraffic compares a lone caller beside another client's load under the same prefix, and
// beside the same load under another prefix, which it cannot see.
func (t *trial) besideTraffic(ctx context.Context) (string, error) {
	connection, err := t.cluster.connect(&t.connections)
	if err != nil {
		return "", err
	}
	stranger, err := newClientOn(connection, &t.connections, etcdstore.WithPrefix("/elsewhere/"))
	if err != nil {
		return "", err
	}
	var cycles [2]int
	for range t.rounds {
		for i, busy := range []*sdk.Client{t.other, stranger} {
			if err := inParallel(2, func(role int) error {
				if role == 0 {
					_, err := load(ctx, shape{keys: ownKeys}, slices.Repeat([]cycle{lockCycle(busy)}, t.size), t.round)
					return err
				}
				waits, err := load(ctx, lone, []cycle{lockCycle(t.one)}, t.round)
				cycles[i] += len(waits)
				return err
			}); err != nil {
				return "", err
			}
		}
	}
	return fmt.Sprintf("a lone caller runs at %sx its speed beside the same load under another prefix",
		figure(float64(cycles[0])/float64(cycles[1]))), nil
}
