package sdk

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Semaphore lets holders in up to a number of permits. It does not re-enter. It is cheap to
// make and safe for concurrent use.
type Semaphore struct{ handle handle }

// Semaphore returns the semaphore of this name. Every caller declares the permits; where they
// disagree, as in a rolling deploy, the smallest among a claim and those ahead of it applies.
func (c *Client) Semaphore(name string, permits int, opts ...Option) *Semaphore {
	h := c.newHandle(store.KindSemaphore, name, onSemaphore, opts)
	h.weight, h.limit = h.settings.weight, permits
	h.handOff = true // Only the holder's work depends on the claim, until Fence says otherwise.
	h.invalid = cmp.Or(h.invalid, argument("permits", checkCount(permits, maxCount)))
	if h.invalid == nil && h.weight > permits {
		h.invalid = invalid(fmt.Sprintf("a weight of %d can never fit %d permits", h.weight, permits))
	}
	return &Semaphore{h}
}

// Acquire waits for its permits until ctx ends.
func (s *Semaphore) Acquire(ctx context.Context) (*Hold, error) {
	return orZero(s).handle.acquire(ctx, Forever)
}

// TryAcquire waits at most wait, and then returns [ErrTimeout]. A wait of 0 is one attempt.
func (s *Semaphore) TryAcquire(ctx context.Context, wait time.Duration) (*Hold, error) {
	return orZero(s).handle.acquire(ctx, wait)
}

// Do runs fn under its permits, as [Lock.Do] does under a lock.
func (s *Semaphore) Do(ctx context.Context, fn func(context.Context) error) error {
	h := &orZero(s).handle
	_, err := h.do(ctx, h.wait(), fn)
	return err
}

// TryDo is [Semaphore.Do] with its own wait. A full semaphore is false, nil.
func (s *Semaphore) TryDo(ctx context.Context, wait time.Duration, fn func(context.Context) error) (ran bool, err error) {
	return orZero(s).handle.tryDo(ctx, wait, fn)
}

// HoldFrom returns the newest unreleased hold on this semaphore that ctx carries.
func (s *Semaphore) HoldFrom(ctx context.Context) (*Hold, bool) {
	return orZero(s).handle.holdFrom(ctx)
}

// Status says who holds permits and who waits.
func (s *Semaphore) Status(ctx context.Context) (Status, error) { return orZero(s).handle.status(ctx) }
