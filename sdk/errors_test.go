package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var codes = map[error]int{
	sdk.ErrInvalidKey: 40060, sdk.ErrTimeout: 40960, sdk.ErrUnavailable: 50360, sdk.ErrLost: 50360,
	sdk.ErrAsyncReturn: 50060, sdk.ErrInterrupted: 50361,
	sdk.ErrInvalidArgument: 0, sdk.ErrReleased: 0, sdk.ErrClosed: 0, sdk.ErrUpgrade: 0,
	sdk.ErrNoLatch: 0, sdk.ErrLatchExpired: 0, sdk.ErrLatchFailed: 0,
}

func TestCode(t *testing.T) {
	for err, want := range codes {
		for _, err := range []error{err, fmt.Errorf("settling: %w", err), errors.Join(errWork, err)} {
			if got := sdk.Code(err); got != want {
				t.Errorf("Code(%q) = %d, want %d", err, got, want)
			}
		}
	}
	for _, err := range []error{nil, errWork, context.Canceled, context.DeadlineExceeded} {
		if got := sdk.Code(err); got != 0 {
			t.Errorf("Code(%v) = %d, want 0", err, got)
		}
	}
}

func TestEachErrorMatchesOnlyItsOwnAndNamesItsSubject(t *testing.T) {
	type failure struct {
		// The first of matches decides the code.
		matches []error
		says    []string
		cause   func(*bench, *rig.Pod) error
	}
	latch := func(b *bench, pod *rig.Pod) *sdk.Latch {
		l, err := pod.Latch(b.Ctx, "job", 1, time.Minute)
		b.OK(err)
		return l
	}
	each(t, map[string]failure{
		"a bad name": {[]error{sdk.ErrInvalidKey}, []string{`acquire lock " "`, "blank"}, func(b *bench, pod *rig.Pod) error {
			return b.Attempt(b.Ctx, pod.Lock(" "), 0)
		}},
		"a bad limit": {[]error{sdk.ErrInvalidArgument}, []string{`acquire semaphore "job"`, "permits"}, func(b *bench, pod *rig.Pod) error {
			return b.Attempt(b.Ctx, pod.Semaphore("job", 0), 0)
		}},
		"a time-out": {[]error{sdk.ErrTimeout}, []string{`acquire lock "job"`, "pod-b"}, func(b *bench, pod *rig.Pod) error {
			b.Take(b.Pod().Lock("job"))
			return b.Attempt(b.Ctx, pod.Lock("job"), time.Second)
		}},
		"a cancelled wait": {[]error{sdk.ErrInterrupted, context.Canceled}, []string{`acquire lock "job"`}, func(b *bench, pod *rig.Pod) error {
			b.Take(pod.Lock("job"))
			waiter := b.Line(pod.Lock("job"), job)
			waiter.Cancel()
			return waiter.Wait()
		}},
		"a deadline behind a holder": {
			[]error{sdk.ErrInterrupted, sdk.ErrTimeout, context.DeadlineExceeded}, []string{`acquire lock "job"`},
			func(b *bench, pod *rig.Pod) error {
				b.Take(b.Pod().Lock("job"))
				ctx, cancel := context.WithTimeout(b.Ctx, time.Second)
				defer cancel()
				return b.Attempt(ctx, pod.Lock("job"), time.Hour)
			},
		},
		"an outage": {[]error{sdk.ErrUnavailable, memstore.ErrOffline}, []string{`acquire lock "job"`}, func(b *bench, pod *rig.Pod) error {
			b.mem.GoOffline()
			return b.Attempt(b.Ctx, pod.Lock("job"), 0)
		}},
		"a loss": {[]error{sdk.ErrLost}, []string{`release lock "job"`, "removed"}, func(b *bench, pod *rig.Pod) error {
			h := b.Take(pod.Lock("job"))
			b.mem.TakeAway(store.KindLock, "job")
			return h.Release()
		}},
		"a second release": {[]error{sdk.ErrReleased}, []string{`release lock "job"`}, func(b *bench, pod *rig.Pod) error {
			h := b.Take(pod.Lock("job"))
			b.OK(h.Release())
			return h.Release()
		}},
		"a closed client": {[]error{sdk.ErrClosed}, []string{`acquire lock "job"`}, func(b *bench, pod *rig.Pod) error {
			b.OK(pod.Close())
			return b.Attempt(b.Ctx, pod.Lock("job"), 0)
		}},
		"an upgrade": {[]error{sdk.ErrUpgrade}, []string{`acquire lock "job"`}, func(b *bench, pod *rig.Pod) error {
			return b.Attempt(b.Take(pod.RWLock("job").Read()).Context(), pod.Lock("job"), time.Hour)
		}},
		"an asynchronous result": {[]error{sdk.ErrAsyncReturn}, []string{"guard", "chan int"}, func(b *bench, pod *rig.Pod) error {
			return guardReturning[chan int](b, pod, strings.ToLower)
		}},
		"no latch": {[]error{sdk.ErrNoLatch}, []string{`join latch "job"`}, func(b *bench, pod *rig.Pod) error {
			return rig.Err(pod.JoinLatch(b.Ctx, "job"))
		}},
		"an expired latch": {[]error{sdk.ErrLatchExpired}, []string{`await latch "job"`}, func(b *bench, pod *rig.Pod) error {
			return latch(b, pod).Await(b.Ctx)
		}},
		"a failed latch": {[]error{sdk.ErrLatchFailed}, []string{`await latch "job"`, errWork.Error()}, func(b *bench, pod *rig.Pod) error {
			b.OK(latch(b, pod).Fail(b.Ctx, errWork))
			return latch(b, pod).Await(b.Ctx)
		}},
	}, func(b *bench, f failure) {
		err := f.cause(b, b.Pod())
		b.Is(err, f.matches...)
		for other := range codes {
			if !slices.Contains(f.matches, other) {
				b.IsNot(err, other)
			}
		}
		rig.Equal(b.Rig, "the code", sdk.Code(err), codes[f.matches[0]])
		b.Says(err, f.says...)
	})
}

func TestMessagesKeepOthersTextOnOneLine(t *testing.T) {
	bubble(t, func(b *bench) {
		const hostile = "a\nb\x1b[2J"
		holder, pod := b.Pod(sdk.WithOwner(hostile), sdk.WithNote(hostile)), b.Pod()
		b.Take(holder.Lock(hostile))
		latch, err := holder.Latch(b.Ctx, hostile, 1, time.Hour)
		b.OK(err)
		b.OK(latch.Fail(b.Ctx, errors.New(hostile)))
		for _, err := range []error{
			b.Attempt(b.Ctx, pod.Lock(hostile), time.Second), b.Attempt(b.Ctx, pod.MultiLock([]string{"a", hostile}), 0), latch.Await(b.Ctx),
		} {
			b.True(err != nil && !strings.ContainsAny(err.Error(), "\n\x1b"), "got %q", err)
		}
	})
}

func TestAFullStoreRefusesAtOnceAndEvictsNothing(t *testing.T) {
	bubbleOn(t, whole, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		err := b.Attempt(b.Ctx, pod.Lock("other"), time.Hour)
		b.Is(err, sdk.ErrUnavailable)
		b.Says(err, "full")
		b.timeIs(0)
		b.OK(h.Release())
		b.Take(pod.Lock("other"))
	}, memstore.WithMaxEntries(1))
}
