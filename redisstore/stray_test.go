package redisstore_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

func TestJunkIsAnErrorThatNamesItsKeyAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	const run, latch = root + "run:6:report:monday", root + "latch:job"
	server, ctx := redisserver.Start(t), t.Context()
	s := eagerStore(t, server.Admin)
	use := map[string]func() error{
		run: func() error {
			done, err := s.RunDone(ctx, "report", "monday")
			if done {
				t.Error("the run counts as done")
			}
			return err
		},
		latch: func() error {
			l, err := s.CreateLatch(ctx, "job", 1, time.Hour)
			if err != nil {
				return err
			}
			return s.DeleteLatch(ctx, l)
		},
	}
	for _, junk := range [][]any{
		{"SET", run, "junk"}, {"SET", run, ""}, {"RPUSH", run, "7"},
		{"SET", latch, "junk"}, {"HSET", latch, "other", "junk"}, {"HSET", latch, "id", 7},
		{"HSET", latch, "id", "x", "count", 1, "left", 1, "expires", 1, "failure", ""},
	} {
		key := junk[1].(string)
		testenv.Check(t, server.Admin.Do(ctx, junk...).Err())
		if stray, ok := errors.AsType[*store.StrayError](use[key]()); !ok || stray.Key != key {
			t.Fatalf("after %q: got %v", junk, use[key]())
		}
		testenv.Check(t, s.RemoveStray(ctx, key))
		testenv.Fails(t, s.RemoveStray(ctx, key), store.ErrNoStray)
		testenv.Check(t, use[key]())
	}
}

func TestOnlyStraysAreRemoved(t *testing.T) {
	t.Parallel()
	server, ctx := redisserver.Start(t), t.Context()
	s := eagerStore(t, server.Admin)
	l := grant(t, s, "holder", time.Hour)
	testenv.Check(t, l.RecordRun(ctx, join(t, l, exclusive(report, 1)), "monday", time.Hour))
	for _, name := range []string{"good", "spoilt"} {
		_, err := s.CreateLatch(ctx, name, 1, time.Hour)
		testenv.Check(t, err)
	}
	testenv.Check(t, server.Admin.Set(ctx, "run:elsewhere", "junk", 0).Err())
	for _, key := range append(server.Admin.Keys(ctx, "*").Val(), fmt.Sprintf("%sowners %d", root, l.ID())) {
		testenv.Fails(t, s.RemoveStray(ctx, key), store.ErrNoStray)
	}

	testenv.Check(t, server.Admin.Set(ctx, root+"latch:spoilt", "junk", 0).Err())
	testenv.Check(t, server.Admin.HSet(ctx, root+"owners", "7", "junk").Err())
	watcher := watch.Start(s, watch.Options{})
	defer watcher.Stop()
	testenv.Check(t, watcher.Recalled(ctx))
	strays := watcher.Snapshot().Strays
	if len(strays) != 2 {
		t.Fatalf("got the strays %v", strays)
	}
	for _, stray := range strays {
		testenv.Check(t, s.RemoveStray(ctx, stray.Key))
	}
	testenv.Eventually(t, "the strays to go", func() bool { return len(watcher.Snapshot().Strays) == 0 })
}
