package watch_test

import (
	"testing"

	"github.com/coco/coco/internal/watch"
	wt "github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

func TestDeadlockThroughNestedHolds(t *testing.T) {
	s := wt.New()
	x, y, z := s.Ask("a", wt.Lock("x")), s.Ask("b", wt.Lock("y")), s.Ask("c", wt.Lock("z"))
	between := s.Ask("a", wt.Lock("between"), wt.Under(x))
	s.Ask("a", wt.Lock("y"), wt.Under(between))
	s.Ask("c", wt.Lock("x"), wt.Under(z))
	s.Ask("d", wt.Lock("z"))
	equal(t, "cycles in a chain", len(s.Take().Deadlocks), 0)

	closing := s.Ask("b", wt.Lock("x"), wt.Under(y))
	got := s.Take()
	equal(t, "cycles", len(got.Deadlocks), 1)
	equal(t, "edges", len(got.Deadlocks[0]), 2)
	for name, want := range map[string]watch.Jam{"x": watch.InDeadlock, "y": watch.InDeadlock, "z": watch.BehindDeadlock, "between": watch.NoJam} {
		equal(t, "jam of "+name, got.Jam(wt.Lock(name)), want)
	}
	equal(t, "wait under x", got.WaitsUnder(got.Resource(wt.Lock("x")).Holders[0])[0].Resource, wt.Lock("y"))

	s.Release(closing)
	equal(t, "cycles after one gave up", len(s.Take().Deadlocks), 0)
}

func TestACycleIsNoDeadlockWhileAnotherHolderCanRelease(t *testing.T) {
	s := wt.New()
	permit := wt.Permits(1, 2)
	first, second := s.Ask("a", wt.Semaphore("s"), permit), s.Ask("b", wt.Semaphore("s"), permit)
	x := s.Ask("c", wt.Lock("x"))
	s.Ask("c", wt.Semaphore("s"), permit, wt.Under(x))
	s.Ask("a", wt.Lock("x"), wt.Under(first))
	equal(t, "cycles with a free holder", len(s.Take().Deadlocks), 0)

	s.Ask("b", wt.Lock("x"), wt.Under(second))
	equal(t, "cycles", len(s.Take().Deadlocks), 1)
}

func TestAReaderBehindAWaitingWriterCanDeadlock(t *testing.T) {
	s := wt.New()
	read := wt.Permits(1, store.NoLimit)
	reading, x := s.Ask("a", wt.Lock("rw"), read), s.Ask("b", wt.Lock("x"))
	s.Ask("writer", wt.Lock("rw"))
	s.Ask("b", wt.Lock("rw"), read, wt.Under(x))
	s.Ask("a", wt.Lock("x"), wt.Under(reading))
	equal(t, "cycles", len(s.Take().Deadlocks), 1)
}

func TestNonsensicalLinksEndTheSearch(t *testing.T) {
	s := wt.New()
	own := s.Ask("a", wt.Lock("x"), func(c *store.Claim) { c.Under = c.Ref() })
	s.Ask("a", wt.Lock("y"), func(c *store.Claim) { c.ID = own.ID })
	s.Ask("b", wt.Lock("x"))
	s.Ask("b", wt.Lock("y"))
	got := s.Take()
	equal(t, "cycles", len(got.Deadlocks), 0)
	equal(t, "waits", len(got.WaitsUnder(got.Resources[0].Holders[0])), 0)
}
