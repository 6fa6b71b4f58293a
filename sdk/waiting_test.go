package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// outages are the ways in which a store can be out of reach.
var outages = map[string]func(*rig.Link){
	"silent":  (*rig.Link).Cut,
	"failing": func(l *rig.Link) { l.Down(rig.ErrInjected) },
}

func TestAWaitLastsExactlyAsLongAsAsked(t *testing.T) {
	const wait = 1234 * time.Millisecond
	for name, as := range flavours {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				pod, patient := b.Pod(), b.Pod(sdk.WithWait(wait))
				b.Take(pod.Lock("job"))
				b.Take(pod.Semaphore("job", 1))
				latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
				b.OK(err)
				timesOut := func(want time.Duration, call func() error) {
					b.Helper()
					took, err := timed(call)
					b.Is(err, sdk.ErrTimeout)
					rig.Equal(b.Rig, "the wait", took, want)
				}
				timesOut(0, func() error { return b.Attempt(b.Ctx, patient.Lock("job"), 0) })
				timesOut(wait, func() error { return b.Attempt(b.Ctx, pod.Lock("job"), wait) })
				timesOut(wait, func() error { return b.Attempt(b.Ctx, patient.Semaphore("job", 1), wait) })
				timesOut(wait, func() error { return latch.TryAwait(b.Ctx, wait) })
				timesOut(0, func() error { return pod.Lock("job").Do(b.Ctx, rig.Nothing) })
				timesOut(wait, func() error { return patient.Lock("job").Do(b.Ctx, rig.Nothing) })
				timesOut(0, func() error { return patient.Lock("job", sdk.WithWait(0)).Do(b.Ctx, rig.Nothing) })
			})
		})
	}
}

func TestWithWaitBoundsEveryPrimitive(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		b.Work(p.On(b.Pod().Client, "job")).Entered(0)
		b.Is(p.On(b.Pod().Client, "job", sdk.WithWait(time.Minute))(b.Ctx, rig.Nothing), sdk.ErrTimeout)
		b.timeIs(time.Minute)
	})
}

func TestAnEndlessWaitEndsWithItsContext(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		b.Work(p.On(b.Pod().Client, "job")).Entered(0)
		ctx, cancel := context.WithTimeout(b.Ctx, 10*time.Minute)
		defer cancel()
		err := p.On(b.Pod(sdk.WithWait(time.Second)).Client, "job")(ctx, rig.Nothing)
		b.Is(err, sdk.ErrInterrupted, context.DeadlineExceeded, sdk.ErrTimeout)
		b.timeIs(10 * time.Minute)
	})
}

func TestAMultiLockHasOneWaitForAllItsNames(t *testing.T) {
	bubble(t, func(b *bench) {
		holder := b.Pod()
		first := b.Take(holder.Lock("a"))
		b.Take(holder.Lock("b"))
		time.AfterFunc(3*time.Second, func() { _ = first.Release() })
		b.Is(b.Attempt(b.Ctx, b.Pod().MultiLock([]string{"b", "a"}), 5*time.Second), sdk.ErrTimeout)
		b.timeIs(5 * time.Second)
		b.Queued(rig.Lock("a"), 0)
	})
}

func TestAMultiLockThatFailsInAnOutageReturnsOnTime(t *testing.T) {
	bubble(t, func(b *bench) {
		b.Take(b.Pod().Lock("d"))
		pod := b.Pod()
		time.AfterFunc(time.Second/2, pod.Link.Cut)
		b.Is(b.Attempt(b.Ctx, pod.MultiLock([]string{"a", "b", "c", "d"}), time.Second), sdk.ErrUnavailable)
		b.True(b.now() <= time.Second+rig.Bound, "it took %v", b.now())
	})
}

func TestHandOffTakesNoTimeAndNoReads(t *testing.T) {
	for name, as := range map[string]flavour{"turns": whole, "mirrored": mirrored} {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				h, pod := b.Take(b.Pod().Lock("job")), b.Pod()
				waiter := b.Line(pod.Lock("job"), job)
				b.at(time.Second)
				reads := pod.Link.Count(rig.Queue)
				b.at(time.Hour)
				b.OK(h.Release())
				waiter.Granted(0)
				b.timeIs(time.Hour)
				rig.Equal(b.Rig, "reads while waiting", pod.Link.Count(rig.Queue)-reads, 0)
			})
		})
	}
}

func TestPollInterval(t *testing.T) {
	for every, opts := range map[time.Duration][]sdk.Option{
		50 * time.Millisecond: nil,
		time.Second:           {sdk.WithPollInterval(time.Second)},
	} {
		bubbleOn(t, polled, func(b *bench) {
			h, pod := b.Take(b.Pod().Lock("job")), b.Pod()
			waiter := b.Line(pod.Lock("job", opts...), job)
			b.at(every / 2)
			before := pod.Link.Count(rig.Queue)
			b.at(every/2 + 100*every)
			rig.Equal(b.Rig, "polls", pod.Link.Count(rig.Queue)-before, 100)
			b.OK(h.Release())
			waiter.Granted(every)

			before = pod.Link.Count(rig.Queue)
			time.Sleep(time.Minute)
			rig.Equal(b.Rig, "polls with no waiter", pod.Link.Count(rig.Queue)-before, 0)
		})
	}
}

// storeCalls are all the calls that need the store, each with no wait.
func storeCalls(b *bench, pod *rig.Pod) map[string]func(context.Context) error {
	b.Helper()
	latch, err := pod.Latch(b.Ctx, "job", 3, time.Hour)
	b.OK(err)
	calls := map[string]func(context.Context) error{
		"Ping":          pod.Ping,
		"TryAcquire":    func(ctx context.Context) error { return b.Attempt(ctx, pod.Lock("job"), 0) },
		"TryDo":         func(ctx context.Context) error { return rig.Err(pod.Lock("job").TryDo(ctx, 0, rig.Nothing)) },
		"Status":        func(ctx context.Context) error { return rig.Err(pod.Semaphore("job", 2).Status(ctx)) },
		"Latch":         func(ctx context.Context) error { return rig.Err(pod.Latch(ctx, "job", 1, time.Hour)) },
		"JoinLatch":     func(ctx context.Context) error { return rig.Err(pod.JoinLatch(ctx, "job")) },
		"CountDown":     latch.CountDown,
		"CountDownOnce": func(ctx context.Context) error { return latch.CountDownOnce(ctx, "part") },
		"TryAwait":      func(ctx context.Context) error { return latch.TryAwait(ctx, 0) },
		"Count":         func(ctx context.Context) error { return rig.Err(latch.Count(ctx)) },
		"Fail":          func(ctx context.Context) error { return latch.Fail(ctx, errWork) },
		"Delete":        latch.Delete,
		"Leader": func(ctx context.Context) error {
			_, _, err := pod.Election("job").Leader(ctx)
			return err
		},
	}
	for _, p := range rig.Primitives {
		calls["under "+p.Name] = func(ctx context.Context) error {
			return p.On(pod.Client, "job", sdk.WithWait(0))(ctx, func(context.Context) error { return errWork })
		}
	}
	return calls
}

func TestEveryCallReturnsOnTimeInAnOutage(t *testing.T) {
	each(t, outages, func(b *bench, begin func(*rig.Link)) {
		pod := b.Pod()
		calls := storeCalls(b, pod)
		b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing))
		begin(pod.Link)
		for name, call := range calls {
			took, err := timed(func() error { return call(b.Ctx) })
			b.True(took <= rig.Bound, "%s took %v", name, took)
			b.Is(err, sdk.ErrUnavailable)
			b.IsNot(err, sdk.ErrTimeout, sdk.ErrInterrupted, sdk.ErrLost)
			rig.Equal(b.Rig, "the code of "+name, sdk.Code(err), 50360)
		}
	})
}

func TestEveryCallReturnsAtOnceWhenItsContextEnds(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		calls := storeCalls(b, pod)
		b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing))
		pod.Link.Cut()
		for name, call := range calls {
			for _, patience := range []time.Duration{0, time.Second} {
				ctx, cancel := context.WithTimeout(b.Ctx, patience)
				took, err := timed(func() error { return call(ctx) })
				cancel()
				rig.Equal(b.Rig, "the time of "+name, took, patience)
				b.Is(err, sdk.ErrInterrupted, context.DeadlineExceeded)
				b.IsNot(err, sdk.ErrTimeout)
			}
		}
	})
}

func TestEveryCallReturnsARefusalAtOnce(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		calls := storeCalls(b, pod)
		pod.Link.Down(store.ErrRefused)
		for _, call := range calls {
			b.Is(call(b.Ctx), sdk.ErrUnavailable, store.ErrRefused)
			b.timeIs(0)
		}
	})
}

func TestAWaitRidesOutAnOutageForAsLongAsItMay(t *testing.T) {
	const wait = 2 * time.Minute
	each(t, outages, func(b *bench, begin func(*rig.Link)) {
		b.Take(b.Pod().Lock("job"))
		pod := b.Pod()
		latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		waits := []func(context.Context) error{
			func(ctx context.Context) error { return b.Attempt(ctx, pod.Lock("job"), wait) },
			func(ctx context.Context) error { return latch.TryAwait(ctx, wait) },
		}
		for heals, outcome := range map[bool]error{false: sdk.ErrUnavailable, true: sdk.ErrTimeout} {
			for _, call := range waits {
				time.AfterFunc(time.Second, func() { begin(pod.Link) })
				if heals {
					time.AfterFunc(wait/2, pod.Link.Heal)
				}
				took, err := timed(func() error { return call(b.Ctx) })
				b.Is(err, outcome)
				b.True(wait <= took && took <= wait+rig.Bound, "a wait of %v took %v", wait, took)
				pod.Link.Heal()
			}
		}
	})
}

func TestAShortOutageAtTheEndOfAWaitIsNoTimeout(t *testing.T) {
	each(t, outages, func(b *bench, begin func(*rig.Link)) {
		b.Take(b.Pod().Lock("job"))
		pod := b.Pod()
		time.AfterFunc(time.Second, func() { begin(pod.Link) })
		err := b.Attempt(b.Ctx, pod.Lock("job"), 2*time.Second)
		b.Is(err, sdk.ErrUnavailable)
		b.IsNot(err, sdk.ErrTimeout)
		b.True(b.now() <= 2*time.Second+rig.Bound, "it took %v", b.now())
	})
}

func TestReleaseIsBoundedAndRetried(t *testing.T) {
	each(t, outages, func(b *bench, begin func(*rig.Link)) {
		pod := b.Pod(sdk.WithLease(time.Hour))
		for _, lock := range []*sdk.Lock{pod.Lock("job"), pod.MultiLock([]string{"a", "b", "job"})} {
			h := b.Take(lock)
			begin(pod.Link)
			took, err := timed(h.Release)
			b.True(took <= rig.Bound, "Release took %v", took)
			b.Is(err, sdk.ErrUnavailable)
			b.Is(h.Release(), sdk.ErrReleased)
			time.Sleep(time.Minute)
			pod.Link.Heal()
			b.Within(time.Second, "the claim goes", func() bool { return len(b.Claims(job)) == 0 })
		}
	})
}

func TestALocalSuccessorsReleaseWaitsForItsPredecessors(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		first, second := b.Take(pod.Lock("job")), b.Line(pod.Lock("job"), job)
		pod.Link.Next(rig.Remove, rig.Hang)
		b.Go(func(context.Context) error { return first.Release() })
		b.OK(second.Granted(rig.Bound).Release())
		b.Take(b.Pod().Lock("job"))
	})
}

func TestNobodyEntersWhileAFencedClaimIsInTheStore(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		first, second := b.Take(pod.Lock("job")), b.Line(pod.Lock("job"), job)
		fenced, err := first.FenceClaim()
		b.OK(err)
		rig.Equal(b.Rig, "the fenced claim", fenced.Key, b.Claims(job)[0].Key)
		pod.Link.Next(rig.Remove, rig.Hang)
		b.Go(func(context.Context) error { return first.Release() })
		second.Blocked()
		b.Is(rig.Err(first.FenceClaim()), sdk.ErrReleased)
		token := second.Granted(rig.Bound).Token()
		rig.Equal(b.Rig, "the first token in the queue", b.Claims(job)[0].Token, token)
	})
}

func TestLatchesAndRunsExpireOnTime(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithWatchdogInterval(time.Hour), sdk.WithLease(3*time.Hour))
		remembered := func(run string) bool {
			done, err := b.Store.RunDone(b.Ctx, "job", run)
			b.OK(err)
			return done
		}
		b.OK(rig.Err(pod.Once(b.Ctx, "job", "default", rig.Nothing)))
		b.OK(rig.Err(pod.Once(b.Ctx, "job", "brief", rig.Nothing, sdk.WithKeep(time.Hour))))
		latch, err := pod.Latch(b.Ctx, "job", 1, time.Minute)
		b.OK(err)
		b.Is(latch.Await(b.Ctx), sdk.ErrLatchExpired)
		b.timeIs(time.Minute)
		b.turns(time.Hour, "the run is forgotten", func() bool { return !remembered("brief") })
		b.turns(24*time.Hour, "the run is forgotten", func() bool { return !remembered("default") })
	})
}
