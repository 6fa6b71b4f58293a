package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Await waits for zero until ctx ends. If the latch fails or goes first, it returns
// [ErrLatchFailed] or [ErrLatchExpired].
func (l *Latch) Await(ctx context.Context) error { return l.TryAwait(ctx, Forever) }

// TryAwait is [Latch.Await] for at most wait, and then returns [ErrTimeout].
func (l *Latch) TryAwait(ctx context.Context, wait time.Duration) error {
	if l.isZero() {
		return errNilLatch
	}
	h := &l.handle
	if err := cmp.Or(h.check(ctx), argument("wait", checkWait(wait))); err != nil {
		return h.fail("await", err)
	}
	report := &h.client.report
	observed := report.waitStarted(ctx, h.resource)
	err := l.await(ctx, wait)
	if err != nil {
		err = h.fail("await", err)
	}
	report.ended(observed, err)
	return err
}

func (l *Latch) await(ctx context.Context, wait time.Duration) error {
	k, err := l.handle.client.begin(ctx, wait)
	if err != nil {
		return err
	}
	defer k.end()
	if l.opened.Load() {
		return nil
	}
	if wait > 0 {
		if err := l.watch(k); !errors.Is(err, errWaitOver) {
			return err
		}
	}
	// The watch may have been silent because the store is, and that is not a time-out.
	var state store.Latch
	err = k.try("latch", func(ctx context.Context) (err error) {
		state, err = l.read(ctx)
		return err
	})
	if err = cmp.Or(l.note(state, err), failureOf(state)); err != nil || state.Remaining == 0 {
		return err
	}
	return fmt.Errorf("%w: %d of %d events are still to come", ErrTimeout, state.Remaining, state.Count)
}

// latchKey names one latch. The id alone does not, as a store need only keep the ids of one name apart.
type latchKey struct {
	name string
	id   store.LatchID
}

// latchWatch follows one latch for all its waiters in this client. It is guarded by client.mu.
type latchWatch struct {
	waiters map[*call]struct{}
	stop    context.CancelFunc
	// closed says that the latch has been seen above zero.
	closed bool
	// over says that outcome is final. A nil outcome is zero.
	over    bool
	outcome error
}

func (l *Latch) watch(k *call) error {
	c, key := k.client, latchKey{l.stored.Name, l.stored.ID}
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.latches[key]
	if w == nil {
		w = l.startWatch()
		c.latches[key] = w
	}
	w.waiters[k] = struct{}{}
	defer func() {
		if delete(w.waiters, k); len(w.waiters) == 0 {
			w.stop()
			delete(c.latches, key)
		}
	}()

	err := k.block(k.waitEnd, func() bool { return w.closed || w.over })
	if err == nil && !w.over {
		k.behind = true
		defer l.showWaiter(k)()
		err = k.block(k.waitEnd, func() bool { return w.over })
	}
	if err != nil {
		return err
	}
	return l.note(store.Latch{}, w.outcome)
}

func (l *Latch) startWatch() *latchWatch {
	c := l.handle.client
	ctx, stop := context.WithCancel(c.life)
	w := &latchWatch{waiters: map[*call]struct{}{}, stop: stop}
	tell := func(over bool, outcome error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if w.over || w.closed && !over {
			return
		}
		w.closed, w.over, w.outcome = true, over, outcome
		for k := range w.waiters {
			k.wake()
		}
	}
	notifier, _ := c.notifier(c.settings.pollInterval)
	c.spawn(func() {
		err := c.keepWatching(ctx, func(ctx context.Context) error {
			return notifier.WatchLatch(ctx, l.stored, func(state store.Latch) {
				tell(state.Remaining == 0 || state.Failed, failureOf(state))
			})
		})
		if errors.Is(err, store.ErrNoLatch) {
			tell(true, err)
		} else if ctx.Err() == nil {
			tell(true, unavailable(err))
		}
	})
	return w
}

// showWaiter keeps a claim in the latch's queue for operators to see, until hide is called. The
// wait does not depend on it, but an operator can end the wait by evicting it.
func (l *Latch) showWaiter(k *call) (hide context.CancelFunc) {
	c := k.client
	ctx, hide := context.WithCancel(k.ctx)
	c.spawn(func() {
		_, err := l.handle.enter(ctx, Forever, noGoroutine)
		if errors.Is(err, ErrLost) {
			c.mu.Lock()
			defer c.mu.Unlock()
			k.abort(err)
		}
	})
	return hide
}
