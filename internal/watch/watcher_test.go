package watch_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/internal/watch"
	wt "github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

// puppet is an inspector that does what the test says.
type puppet struct {
	store.Inspector
	updates  chan store.Update
	failures chan error
}

func startPuppet(t *testing.T) (*puppet, *watch.Watcher) {
	p := &puppet{updates: make(chan store.Update), failures: make(chan error)}
	w := watch.Start(p, watch.Options{})
	t.Cleanup(w.Stop)
	return p, w
}

func (p *puppet) Inspect(ctx context.Context, report func(store.Update)) error {
	for {
		select {
		case u := <-p.updates:
			report(u)
		case err := <-p.failures:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *puppet) send(u store.Update) {
	p.updates <- u
	synctest.Wait()
}

func TestTheLastPictureStaysAndIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := startPuppet(t)
		c := wt.New().Claim("a", wt.Lock("x"))
		began := time.Now()
		p.send(store.Update{Reset: true, AsOf: began, Claims: wt.Put[store.Slot](c)})
		equal(t, "stale at first", w.Snapshot().Stale, false)

		// Changes that arrive late are no proof that the picture is current.
		time.Sleep(4 * time.Second)
		p.send(store.Update{})
		got := w.Snapshot()
		equal(t, "stale in silence", got.Stale, true)
		equal(t, "age while stale", got.Age(began), 0)

		p.send(store.Update{AsOf: time.Now()})
		equal(t, "stale after a word", w.Snapshot().Stale, false)

		cut := errors.New("cut off")
		p.failures <- cut
		p.failures <- cut
		synctest.Wait()
		got = w.Snapshot()
		equal(t, "stale after a failure", got.Stale, true)
		equal(t, "problem", got.Problem, cut)
		equal(t, "holders", got.Holders, 1)

		p.send(store.Update{Reset: true, AsOf: time.Now()})
		got = w.Snapshot()
		equal(t, "stale after a reset", got.Stale, false)
		equal(t, "holders after a reset", got.Holders, 0)
		equal(t, "events", eventsAfter(got, 0), "synced; stale cut off; synced")
	})
}

func TestReadyRidesOutAFailureButNotARefusal(t *testing.T) {
	for failure, wait := range map[error]time.Duration{errors.New("no leader"): time.Minute, fmt.Errorf("%w: denied", store.ErrRefused): 0} {
		synctest.Test(t, func(t *testing.T) {
			p, w := startPuppet(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			p.failures <- failure
			began := time.Now()
			equal(t, "error", w.Ready(ctx), failure)
			equal(t, "wait", time.Since(began), wait)
		})
	}
}

func TestRecalledWaitsForThePast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := startPuppet(t)
		p.send(store.Update{Reset: true, AsOf: time.Now(), Recalling: true})
		began := time.Now()
		equal(t, "Ready", w.Ready(t.Context()), nil)
		time.AfterFunc(time.Second, func() { p.updates <- store.Update{} })
		equal(t, "Recalled", w.Recalled(t.Context()), nil)
		equal(t, "wait", time.Since(began), time.Second)
	})
}
