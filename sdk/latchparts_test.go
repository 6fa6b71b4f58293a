package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// overlappingPages lists two parts to a page, and repeats the last of each in the next.
type overlappingPages struct{ *memstore.Store }

func (s overlappingPages) ListParts(ctx context.Context, l store.Latch, cursor string) ([]string, string, error) {
	all, _, err := s.Store.ListParts(ctx, l, "")
	slices.Sort(all)
	slices.Reverse(all)
	from, _ := strconv.Atoi(cursor)
	if from+2 >= len(all) {
		return all[from:], "", err
	}
	return all[from : from+2], strconv.Itoa(from + 1), err
}

func TestPartsListsNamedPartsAndNoAnonymousOnes(t *testing.T) {
	ctx, s := t.Context(), memstore.New()
	coco, err := sdk.New(overlappingPages{s})
	testenv.Check(t, err)
	defer coco.Close()
	l, err := coco.Latch(ctx, "job", 10, time.Hour)
	testenv.Check(t, err)
	testenv.Check(t, l.CountDown(ctx))
	stored, err := s.ReadLatch(ctx, "job")
	testenv.Check(t, err)
	anonymous, _, err := s.ListParts(ctx, stored, "")
	testenv.Check(t, err)

	// Even the very text of an anonymous event is a part of its own.
	want := []string{"#", anonymous[0], "#" + anonymous[0], anonymous[0][1:], strings.ToLower(anonymous[0]) + "!", "west"}
	for _, part := range slices.Concat(want, want) {
		testenv.Check(t, l.CountDownOnce(ctx, part))
	}
	slices.Sort(want)
	if got, err := l.Parts(ctx); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if left, err := l.Count(ctx); err != nil || left != 3 {
		t.Errorf("got %d and %v, want 3 to come", left, err)
	}
	testenv.Check(t, l.Delete(ctx))
	if _, err := l.Parts(ctx); !errors.Is(err, sdk.ErrLatchExpired) {
		t.Errorf("got %v from a deleted latch", err)
	}
}

func TestPartsSaysWhatAStoreLacks(t *testing.T) {
	bubbleOn(t, func(s *memstore.Store) store.Store { return struct{ store.Store }{s} }, func(b *bench) {
		l, err := b.Pod().Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		_, err = l.Parts(b.Ctx)
		b.Is(err, sdk.ErrUnavailable, errors.ErrUnsupported)
		b.Says(err, "store.PartLister")
		b.Is(rig.Err(new(sdk.Latch).Parts(b.Ctx)), sdk.ErrInvalidArgument)
	})
}

func TestADeadlineSaysHowManyEventsAreMissing(t *testing.T) {
	bubble(t, func(b *bench) {
		l, err := b.Pod().Latch(b.Ctx, "job", 3, time.Hour)
		b.OK(err)
		ctx, cancel := context.WithTimeout(b.Ctx, time.Minute)
		defer cancel()
		waiter := b.Go(func(context.Context) error { return l.Await(ctx) })
		waiter.Blocked()
		b.OK(l.CountDown(b.Ctx))
		err = waiter.Within(time.Minute)
		b.Is(err, sdk.ErrInterrupted, sdk.ErrTimeout, context.DeadlineExceeded)
		b.Says(err, "2 of 3 events are still to come")
	})
}

func ExampleLatch_Parts() {
	ctx, coco := context.Background(), newClient()
	defer coco.Close()

	workers := []string{"east", "north", "west"}
	done, err := coco.Latch(ctx, "import:run-17", len(workers), time.Hour)
	if err != nil {
		fmt.Println(err)
		return
	}
	_ = done.CountDownOnce(ctx, "west")
	_ = done.CountDownOnce(ctx, "east")

	fmt.Println(done.TryAwait(ctx, 10*time.Millisecond))
	reported, err := done.Parts(ctx)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, worker := range workers {
		if _, found := slices.BinarySearch(reported, worker); !found {
			fmt.Println(worker, "never reported")
		}
	}
	// Output:
	// coco: await latch "import:run-17": timed out: 1 of 3 events are still to come
	// north never reported
}
