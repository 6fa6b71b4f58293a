package storetest

import (
	"context"
	"fmt"
	"slices"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var listsParts = implements[store.PartLister]

// partsOf reads every page, and returns the parts sorted and without repeats.
func (e *env) partsOf(l store.Latch) (all []string) {
	e.Helper()
	for cursor := ""; ; {
		page, next, err := optional[store.PartLister](e.Store).ListParts(e.Ctx, l, cursor)
		e.OK(err)
		if all, cursor = append(all, page...), next; cursor == "" {
			slices.Sort(all)
			return slices.Compact(all)
		}
	}
}

func (e *env) partsAre(l store.Latch, want ...string) {
	e.Helper()
	got := e.partsOf(l)
	e.True(slices.Equal(got, slices.Sorted(slices.Values(want))), "got the parts %q, want %q", got, want)
}

var partCases = []testCase{
	{name: "parts are listed exactly as they were sent", needs: listsParts, run: func(e *env) {
		l, other := e.createLatch("job", len(awkwardNames), long), e.createLatch("job2", 1, long)
		e.partsAre(l)
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, other, "another's")))
		for _, part := range append(slices.Clone(awkwardNames), "past zero") {
			e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, part)))
		}
		e.partsAre(l, awkwardNames...)
	}},
	{name: "a failed latch keeps its parts, and one that has gone has none", needs: listsParts, run: func(e *env) {
		l := e.createLatch("job", 3, long)
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, "before")))
		e.OK(rig.Err(e.Store.FailLatch(e.Ctx, l, "cause")))
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, "after")))
		e.partsAre(l, "before")
		e.OK(e.Store.DeleteLatch(e.Ctx, l))
		e.partsAre(e.createLatch("job", 3, long))
		_, _, err := optional[store.PartLister](e.Store).ListParts(e.Ctx, l, "")
		e.Is(err, store.ErrNoLatch)
	}},
	{name: "many parts at once stop at zero, and the pages have them all", needs: listsParts, run: func(e *env) {
		const count, goroutines, each = 1100, 60, 20
		l := e.createLatch("job", count, long)
		e.Together(goroutines, func(ctx context.Context, i int) (err error) {
			for j := 0; j < each && err == nil; j++ {
				_, err = e.Store.CountDown(ctx, l, fmt.Sprint(i, "/", j))
			}
			return err
		})
		e.latchBecomes(remaining(l, 0))(e.Store.ReadLatch(e.Ctx, "job"))
		rig.Equal(e.Rig, "the number of parts", len(e.partsOf(l)), count)
	}},
}
