package sdk

import (
	"cmp"
	"context"
	"errors"

	"github.com/coco/coco/sdk/store"
)

// Once runs fn under a lock on name, unless a success of this run (a date, a job id) is
// remembered; see [WithKeep]. It reports whether fn was called. Callers that arrive meanwhile
// wait until ctx ends, unless the call has a [WithWait], and the next takes over if fn fails or
// its process dies. It never re-enters.
//
// It is not exactly-once: if the success cannot be recorded, because of a crash or the error
// that Once then returns, fn runs again.
func (c *Client) Once(ctx context.Context, name, run string, fn func(context.Context) error, opts ...Option) (ran bool, err error) {
	h := c.newHandle(store.KindOnce, name, onOnce, waitingForever(opts))
	h.handOff = true // Only the run's record depends on the claim, and recordRun fences that.
	if err = h.check(ctx); err == nil {
		err = c.checkKey("run", run)
	}
	if fn == nil {
		err = cmp.Or(err, errNilFunction)
	}
	if err != nil {
		return false, h.fail("run", err)
	}
	hold, err := h.acquire(ctx, h.wait())
	if err != nil {
		return false, err
	}
	err = hold.run(func(ctx context.Context) error {
		var done bool
		if err := c.ask(ctx, "read run", func(ctx context.Context) (err error) {
			done, err = c.store.RunDone(ctx, name, run)
			return err
		}); err != nil {
			return h.fail("run", err)
		}
		if done {
			return nil
		}
		ran = true
		if err := fn(ctx); err != nil {
			return err
		}
		if err := hold.recordRun(run, h.settings); err != nil {
			return h.fail("record the run of", err)
		}
		return nil
	})
	return ran, err
}

// recordRun goes on whatever has happened to the caller's context or the client: the work is
// done, and only the store can say whether this is still the owner. A hold that is known to be
// lost records nothing, as its work was told to stop and may have done so halfway.
func (h *Hold) recordRun(run string, set *settings) error {
	// A record that timed out may still arrive, so nobody may enter while the store has the claim.
	claim, err := h.FenceClaim()
	if err != nil {
		return errors.Unwrap(err) // The caller names the operation.
	}
	c := h.client
	ctx, cancel := context.WithTimeout(c.life, callGrace)
	defer cancel()
	err = c.persist(ctx, "record run", 0, func(ctx context.Context) error {
		return h.claim.lease.remote.RecordRun(ctx, claim, run, set.keep)
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrNoLease):
		return lossRevoked
	case errors.Is(err, store.ErrNoClaim):
		return lossRemoved
	}
	return unavailable(err)
}
