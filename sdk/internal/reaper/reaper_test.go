package reaper_test

import (
	"context"
	"testing"
	"time"

	"github.com/coco/coco/sdk/internal/reaper"
	"github.com/coco/coco/sdk/store"
)

// liveLeases is a store in which no lease has expired. It records how many claims each call names.
type liveLeases struct{ named []int }

func (s *liveLeases) Reap(_ context.Context, _ store.LeaseID, claims []store.Claim) (time.Duration, error) {
	s.named = append(s.named, len(claims))
	return time.Hour, nil
}

func TestACallNamesEachClaimOnceHoweverManyAsk(t *testing.T) {
	const claims, callers = 100, 100
	ahead := func(yield func(*store.Claim, bool) bool) {
		for id := store.ClaimID(claims); id > 0 && yield(&store.Claim{Lease: 1, ID: id}, id == 1); {
			id--
		}
	}
	var s liveLeases
	var tasks []func()
	r := reaper.New(t.Context(), &s, func(task func()) { tasks = append(tasks, task) }, func(error) {})
	for range callers {
		r.Check(ahead)
	}
	for _, task := range tasks {
		task()
	}
	if len(s.named) != 1 || s.named[0] != claims {
		t.Errorf("the calls named %v claims, want one call with %d", s.named, claims)
	}
}
