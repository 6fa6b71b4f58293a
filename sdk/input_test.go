package sdk_test

import (
	"context"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// everyMethod makes each call of a that can fail.
func everyMethod(ctx context.Context, a rig.Acquirer) []error {
	return []error{
		rig.Err(a.Acquire(ctx)), rig.Err(a.TryAcquire(ctx, 0)), a.Do(ctx, rig.Nothing),
		rig.Err(a.TryDo(ctx, 0, rig.Nothing)), rig.Err(a.Status(ctx)),
	}
}

// everyUse makes each call of c that takes a name.
func everyUse(ctx context.Context, c *sdk.Client, name string) (errs []error) {
	for _, a := range []rig.Acquirer{c.Lock(name), c.Semaphore(name, 2), c.RWLock(name).Read(), c.MultiLock([]string{"ok", name})} {
		errs = append(errs, everyMethod(ctx, a)...)
	}
	for _, p := range rig.Primitives {
		errs = append(errs, p.On(c, name)(ctx, rig.Nothing))
	}
	_, _, err := c.Election(name).Leader(ctx)
	errs = append(errs, err, rig.Err(c.Latch(ctx, name, 1, time.Hour)), rig.Err(c.JoinLatch(ctx, name)))
	for _, err = range c.Election(name).Observe(ctx) {
		break
	}
	return append(errs, err)
}

// allAre checks errors that must come before any call to the store.
func (b *bench) allAre(pod *rig.Pod, want error, errs ...error) {
	b.Helper()
	for _, err := range errs {
		b.Is(err, want)
		b.True(len(err.Error()) < 1000, "the message is %d bytes long", len(err.Error()))
	}
	rig.Equal(b.Rig, "store calls", pod.Link.Count(), 0)
}

func TestBadNames(t *testing.T) {
	each(t, map[string]string{
		"empty": "", "blank": " \t\r\n", "wide blank": "\u3000\u00a0", "not UTF-8": "a\xff", "half a character": "é"[:1],
		"too long": strings.Repeat("a", 257), "huge": strings.Repeat("a", 1<<20),
	}, func(b *bench, name string) {
		pod := b.Pod()
		b.allAre(pod, sdk.ErrInvalidKey, everyUse(b.Ctx, pod.Client, name)...)
		b.allAre(pod, sdk.ErrInvalidKey, rig.Err(pod.Once(b.Ctx, "job", name, rig.Nothing)))
		_, held := pod.Lock(name).HoldFrom(b.Ctx)
		rig.Equal(b.Rig, "held", held, false)

		latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		b.Is(latch.CountDownOnce(b.Ctx, name), sdk.ErrInvalidKey)
		rig.Equal(b.Rig, "counts", pod.Link.Count(rig.CountDown), 0)
	})
}

func TestBadNumbers(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		for _, a := range []rig.Acquirer{
			pod.Semaphore("job", 0), pod.Semaphore("job", -1), pod.Semaphore("job", 2, sdk.WithWeight(3)),
			pod.MultiLock(nil), pod.MultiLock([]string{}),
		} {
			b.allAre(pod, sdk.ErrInvalidArgument, everyMethod(b.Ctx, a)...)
		}
		b.allAre(pod, sdk.ErrInvalidArgument,
			rig.Err(pod.Lock("job").TryAcquire(b.Ctx, -1)),
			rig.Err(pod.Semaphore("job", 1).TryDo(b.Ctx, -1, rig.Nothing)),
			rig.Err(pod.Latch(b.Ctx, "job", 0, time.Hour)),
			rig.Err(pod.Latch(b.Ctx, "job", -1, time.Hour)),
			rig.Err(pod.Latch(b.Ctx, "job", 1, 0)),
			rig.Err(pod.Latch(b.Ctx, "job", 1, -1)),
			pod.Election("job").Lead(b.Ctx, "\xff", rig.Nothing),
			pod.Election("job").Lead(b.Ctx, strings.Repeat("a", 1<<20), rig.Nothing),
		)
	})
}

func TestNilArguments(t *testing.T) {
	bubble(t, func(b *bench) {
		var noContext context.Context
		pod := b.Pod()
		echo := func(_ context.Context, in string) (string, error) { return in, nil }
		b.allAre(pod, sdk.ErrInvalidArgument, everyUse(noContext, pod.Client, "job")...)
		b.allAre(pod, sdk.ErrInvalidArgument, everyUse(b.Ctx, nil, "job")...)
		b.allAre(pod, sdk.ErrInvalidArgument,
			rig.Err(sdk.New(nil)), rig.Err(sdk.New((*memstore.Store)(nil))),
			pod.Ping(noContext), pod.Shutdown(noContext),
			pod.Lock("job").Do(b.Ctx, nil), rig.Err(pod.Semaphore("job", 1).TryDo(b.Ctx, 0, nil)),
			pod.Election("job").Lead(b.Ctx, "me", nil), rig.Err(pod.Once(b.Ctx, "job", "monday", nil)),
			rig.Err(sdk.Guard(pod.Client, nil, echo)(b.Ctx, "job")),
			rig.Err(sdk.Guard[string, string](pod.Client, strings.ToLower, nil)(b.Ctx, "job")),
		)
		_, held := pod.Lock("job").HoldFrom(noContext)
		rig.Equal(b.Rig, "held", held, false)
	})
}

func TestTheResultOfAFailedCallDoesNotPanic(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h, _ := pod.Lock("").Acquire(b.Ctx)
		latch, _ := pod.JoinLatch(b.Ctx, "")
		b.allAre(pod, sdk.ErrInvalidArgument, h.Release(), h.Err(), rig.Err(h.FenceClaim()),
			latch.CountDown(b.Ctx), latch.CountDownOnce(b.Ctx, "part"), latch.Await(b.Ctx), latch.TryAwait(b.Ctx, 0),
			rig.Err(latch.Count(b.Ctx)), latch.Fail(b.Ctx, errWork), latch.Delete(b.Ctx))
		rig.Equal(b.Rig, "the token", h.Token(), 0)
		b.Ends(h.Context(), 0)
		b.Ends(h.Bind(b.Ctx), 0)
	})
}

func TestBadArgumentsToALatch(t *testing.T) {
	bubble(t, func(b *bench) {
		var noContext context.Context
		pod := b.Pod()
		latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		for _, err := range []error{
			latch.Fail(b.Ctx, nil), latch.TryAwait(b.Ctx, -1), latch.CountDown(noContext), latch.CountDownOnce(noContext, "part"),
			latch.Await(noContext), rig.Err(latch.Count(noContext)), latch.Fail(noContext, errWork), latch.Delete(noContext),
		} {
			b.Is(err, sdk.ErrInvalidArgument)
		}
		rig.Equal(b.Rig, "store calls", pod.Link.Count(), 1)
	})
}

func guardReturning[Out any](b *bench, pod *rig.Pod, key func(string) string) error {
	return rig.Err(sdk.Guard(pod.Client, key, func(context.Context, string) (out Out, _ error) { return out, errWork })(b.Ctx, "job"))
}

func TestGuardRefusesWhatItCannotProtect(t *testing.T) {
	bubble(t, func(b *bench) {
		type results <-chan int
		pod, key := b.Pod(), strings.ToLower
		b.allAre(pod, sdk.ErrAsyncReturn,
			guardReturning[chan int](b, pod, key), guardReturning[<-chan error](b, pod, key), guardReturning[results](b, pod, key),
			guardReturning[iter.Seq[int]](b, pod, key), guardReturning[iter.Seq2[int, error]](b, pod, key),
			guardReturning[func(func(int) bool)](b, pod, key))
		panicked := guardReturning[int](b, pod, func(string) string { panic("no order") })
		b.allAre(pod, sdk.ErrInvalidKey, panicked)
		b.Says(panicked, "no order")

		b.Is(guardReturning[[]int](b, pod, key), errWork)
		b.Is(guardReturning[func() int](b, pod, key), errWork)
	})
}

func TestAMultiLockKeepsItsOwnCopyOfTheNames(t *testing.T) {
	bubble(t, func(b *bench) {
		names := []string{"b", "a", "b"}
		lock := b.Pod().MultiLock(names)
		rig.Equal(b.Rig, "the caller's names", strings.Join(names, ""), "bab")
		names[0] = "c"
		b.Take(lock)
		b.Queued(rig.Lock("b"), 1)
		b.Queued(rig.Lock("c"), 0)
	})
}
