package sdk

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Lock is a lock on a name. It is cheap to make and safe for concurrent use. The goroutine that
// holds it re-enters with the hold's context, and any other queues; see [ShareHolds].
type Lock struct{ handle handle }

// Lock returns the lock of this name. A bad name or option shows in the lock's calls.
func (c *Client) Lock(name string, opts ...Option) *Lock {
	h := c.newHandle(store.KindLock, name, onLock, opts)
	h.handOff = true // Only the holder's work depends on the claim, until Fence says otherwise.
	return &Lock{h}
}

// Acquire waits for the lock until ctx ends.
func (l *Lock) Acquire(ctx context.Context) (*Hold, error) {
	return orZero(l).handle.acquire(ctx, Forever)
}

// TryAcquire waits at most wait, and then returns [ErrTimeout]. A wait of 0 is one attempt.
func (l *Lock) TryAcquire(ctx context.Context, wait time.Duration) (*Hold, error) {
	return orZero(l).handle.acquire(ctx, wait)
}

// Do runs fn under the lock, after waiting as long as [WithWait] allows, and releases it when
// fn returns or panics. fn's context ends if the lock is lost, and Do then returns [ErrLost]
// joined with fn's error, even if that is nil. A release that has to be retried is no error.
//
// The error does not say whether fn ran, since fn may pass on the [ErrTimeout] or [ErrUnavailable]
// of a call of its own. To know that, as before a retry, use [Lock.TryDo].
func (l *Lock) Do(ctx context.Context, fn func(context.Context) error) error {
	h := &orZero(l).handle
	_, err := h.do(ctx, h.wait(), fn)
	return err
}

// TryDo is [Lock.Do] with its own wait, for callers to whom a busy lock is no error: that is false, nil.
// ran says whether fn was called, whatever the error.
func (l *Lock) TryDo(ctx context.Context, wait time.Duration, fn func(context.Context) error) (ran bool, err error) {
	return orZero(l).handle.tryDo(ctx, wait, fn)
}

// HoldFrom returns the newest unreleased hold on this lock that ctx carries, for its token and its
// fence. That hold may be lost or another goroutine's, so it is no reason to skip taking the lock.
func (l *Lock) HoldFrom(ctx context.Context) (*Hold, bool) { return orZero(l).handle.holdFrom(ctx) }

// Status says who holds the lock and who waits.
func (l *Lock) Status(ctx context.Context) (Status, error) { return orZero(l).handle.status(ctx) }

// RWLock is a lock that readers share. Readers and writers stand in one queue, so a writer is
// not starved.
type RWLock struct{ read, write Lock }

// RWLock returns the read-write lock of this name. Its Write is the [Client.Lock] of that name.
func (c *Client) RWLock(name string, opts ...Option) *RWLock {
	write := c.Lock(name, opts...)
	rw := &RWLock{read: *write, write: *write}
	rw.read.handle.limit = store.NoLimit
	return rw
}

// Read is held by any number at once. It re-enters under a read or a write hold.
func (rw *RWLock) Read() *Lock { return &orZero(rw).read }

// Write is held alone. Under a read hold alone it is [ErrUpgrade].
func (rw *RWLock) Write() *Lock { return &orZero(rw).write }
