package sdk_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var stressSeeds = flag.Uint64("stress-seeds", 6, "how many seeds each stress test tries")

const (
	// tick is coarse, so that cancels, grants and releases often fall on the same instant.
	tick = 50 * time.Millisecond
	// writerWeight fills a lock's room.
	writerWeight  = 1000
	stressPermits = 4
)

// crowd is goroutines on a few clients that contend for the same things at random.
type crowd struct {
	*bench
	pods      []*rig.Pod
	lockRooms map[string]*rig.Room
	permits   rig.Room
	// tolerated are the errors that are no failure of the test.
	tolerated []error
	grants    atomic.Int64
	lastToken atomic.Int64
}

func newCrowd(b *bench, seed uint64, tolerated ...error) *crowd {
	c := &crowd{
		bench: b, tolerated: append(tolerated, sdk.ErrTimeout, sdk.ErrInterrupted), permits: rig.Room{Capacity: stressPermits},
		lockRooms: map[string]*rig.Room{"a": {Capacity: writerWeight}, "b": {Capacity: writerWeight}},
	}
	// Few clients hand over locally and mirror the queue. Many wait for their turns.
	for range 3 + 9*(seed%2) {
		c.pods = append(c.pods, b.Pod(sdk.WithLease(3*time.Second), meansToPoll))
	}
	return c
}

// pick chooses something to acquire, and the work to do under it.
func (c *crowd) pick(pod *rig.Pod, random *rand.Rand) (rig.Acquirer, func(context.Context) error) {
	stay := time.Duration(random.IntN(3)) * tick
	a, b := c.lockRooms["a"], c.lockRooms["b"]
	switch weight := 1 + random.IntN(stressPermits); random.IntN(6) {
	case 0, 1:
		return pod.Semaphore("a", stressPermits, sdk.WithWeight(weight)),
			func(context.Context) error { return c.permits.Visit(int64(weight), stay) }
	case 2:
		return pod.RWLock("a").Read(), func(context.Context) error { return a.Visit(1, stay) }
	case 3:
		return pod.MultiLock([]string{"b", "a"}),
			func(context.Context) error {
				return errors.Join(a.Visit(writerWeight, stay), b.Visit(writerWeight, stay))
			}
	case 4:
		return pod.Lock("b"), func(ctx context.Context) error {
			return pod.Lock("b").Do(ctx, func(context.Context) error { return b.Visit(writerWeight, stay) })
		}
	}
	return pod.Lock("a"), func(ctx context.Context) error {
		h, _ := pod.Lock("a").HoldFrom(ctx)
		if last := c.lastToken.Swap(h.Token()); h.Token() <= last {
			return fmt.Errorf("the token %d follows %d", h.Token(), last)
		}
		return a.Visit(writerWeight, stay)
	}
}

func (c *crowd) step(ctx context.Context, pod *rig.Pod, random *rand.Rand) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if random.IntN(2) == 0 {
		defer time.AfterFunc(time.Duration(random.IntN(8))*tick, cancel).Stop()
	}
	a, work := c.pick(pod, random)
	wait := []time.Duration{0, tick, 4 * tick, time.Minute}[random.IntN(4)]
	var workErr error
	ran, err := a.TryDo(ctx, wait, func(ctx context.Context) error { workErr = work(ctx); return nil })
	if ran {
		c.grants.Add(1)
	}
	time.Sleep(time.Duration(random.IntN(3)) * tick)
	return errors.Join(c.unexpected(workErr), c.unexpected(err))
}

func (c *crowd) unexpected(err error) error {
	for _, tolerated := range c.tolerated {
		if errors.Is(err, tolerated) {
			return nil
		}
	}
	return err
}

func (c *crowd) run(seed uint64) {
	const goroutines, steps = 24, 15
	c.Together(goroutines, func(ctx context.Context, i int) (err error) {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		for step := 0; step < steps && err == nil; step++ {
			err = c.step(ctx, c.pods[i%len(c.pods)], random)
		}
		return err
	})
	c.True(c.grants.Load() >= goroutines, "only %d grants were made", c.grants.Load())
}

func (c *crowd) leavesNothingAfter(d time.Duration) {
	c.at(c.now() + d)
	for _, r := range []store.Resource{rig.Lock("a"), rig.Lock("b"), {Kind: store.KindSemaphore, Name: "a"}} {
		c.Queued(r, 0)
	}
	for _, pod := range c.pods {
		c.OK(pod.MultiLock([]string{"a", "b"}).Do(c.Ctx, rig.Nothing))
		took, err := timed(pod.Close)
		c.OK(err)
		rig.Equal(c.Rig, "the time of Close", took, 0)
	}
}

func eachSeed(t *testing.T, test func(*bench, uint64)) {
	for name, as := range flavours {
		for seed := range *stressSeeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { bubbleOn(t, as, func(b *bench) { test(b, seed) }) })
		}
	}
}

func TestStressCancelGrantAndRelease(t *testing.T) {
	eachSeed(t, func(b *bench, seed uint64) {
		c := newCrowd(b, seed)
		c.run(seed)
		c.leavesNothingAfter(0)
		for _, pod := range c.pods {
			rig.Equal(b.Rig, "the log", pod.Log.String(), "")
		}
	})
}

// mischief strikes one of the links at random, until ctx ends.
func (c *crowd) mischief(ctx context.Context, random *rand.Rand) {
	ops := []rig.Op{rig.Grant, rig.Renew, rig.Enqueue, rig.Enqueue, rig.Remove, rig.Remove, rig.Queue, rig.Claims, rig.WatchQueue, rig.AwaitTurn}
	for ctx.Err() == nil {
		link, delay := c.pods[random.IntN(len(c.pods))].Link, time.Duration(1+random.IntN(10))*tick
		switch op := ops[random.IntN(len(ops))]; {
		case random.IntN(12) == 0:
			link.Cut()
			time.Sleep(8 * delay)
			link.Heal()
		case op == rig.WatchQueue || op == rig.AwaitTurn:
			link.Mute()
			time.Sleep(delay)
			link.Heal()
		default:
			late := func(ctx context.Context, deliver rig.Request) error {
				time.AfterFunc(delay, func() { _ = deliver(context.WithoutCancel(ctx)) })
				return rig.ErrInjected
			}
			faults := []rig.Fault{rig.Fail(rig.ErrInjected), rig.DropReply, rig.Twice, rig.SlowReply(delay), rig.Hang, late}
			link.Next(op, faults[random.IntN(len(faults))])
		}
		time.Sleep(tick)
	}
}

// Work here is shorter than the margin, so exclusion must hold through every loss.
func TestStressWithFaults(t *testing.T) {
	eachSeed(t, func(b *bench, seed uint64) {
		c := newCrowd(b, seed, sdk.ErrUnavailable, sdk.ErrLost)
		mischief := b.Go(func(ctx context.Context) error {
			c.mischief(ctx, rand.New(rand.NewPCG(seed, 1<<32)))
			return nil
		})
		c.run(seed)
		mischief.Cancel()
		b.OK(mischief.Within(time.Minute))
		for _, pod := range c.pods {
			pod.Link.Heal()
		}
		c.leavesNothingAfter(rig.Bound)
	})
}
