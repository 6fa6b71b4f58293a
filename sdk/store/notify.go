package store

import "context"

// Notifier is a [Store] that reports changes. Without it the SDK polls, and holders learn of
// an eviction only when their claim is gone.
//
// Each method calls report with the present state, and then for what changes, in order, on
// the caller's goroutine and with no lock held. It blocks until ctx ends or it can no longer
// promise to miss nothing, and then returns an error; the SDK watches anew. A store that can
// lose a notification silently must make up for it with a timer.
type Notifier interface {
	// WatchQueue follows r's queue, including claims that leave because their lease ended.
	// The first Change is a Reset, as fresh as [Store.Queue] would be.
	WatchQueue(ctx context.Context, r Resource, report func(Change)) error

	// WatchLatch follows the latch with l's ID, and returns ErrNoLatch once it has gone. It
	// may skip states, but should not skip the last one before the latch went.
	WatchLatch(ctx context.Context, l Latch, report func(Latch)) error

	// WatchEvictions reports each eviction of a claim of the lease, at least once. A store whose
	// server can end a lease before its time returns ErrNoLease as soon as it sees that.
	WatchEvictions(ctx context.Context, lease LeaseID, report func(Eviction)) error
}

// SelfChecker is a [Notifier] that finds out by itself when its watches have gone silent, and then
// ends them with an error. The SDK reopens any other store's watch of a queue after each renewal
// interval without news, which costs traffic for every name that is waited for.
type SelfChecker interface {
	// ChecksItsWatches is never called. It marks the store.
	ChecksItsWatches()
}

// Change takes a queue from one true state to a later one. Apply its fields in this order.
// The receiver may keep the slices and does not change them.
//
// A store may merge changes, but must not report a state that the queue never had, even if the next
// Change corrects it. The SDK applies the rule after each one, so a state that lacks the holder
// grants the hold to the next waiter, and a grant is never taken back.
type Change struct {
	// Reset empties the queue.
	Reset bool
	// Left has the keys of claims that have gone. Unknown keys are ignored.
	Left []string
	// Joined has the claims to append, in token order.
	Joined []Claim
	// Horizon is the [Queue.Horizon] of the new state.
	Horizon int64
}

// TurnWaiter is a [Notifier] that can wait on one claim. With many clients in one queue that
// is far cheaper than each of them following every change. A [SelfChecker]'s promise covers
// AwaitTurn too.
type TurnWaiter interface {
	// AwaitTurn blocks until ahead or mine has left the queue; it may overlook that mine has.
	// It then reports whether mine was seen at the very front.
	//
	// On true the SDK grants the hold without reading the queue. It is not enough that ahead has
	// left: it may have been a waiter that gave up, while the holder is still there. Nor is it
	// enough that nothing is ahead, since mine may have left too. False is always safe, and costs
	// one read.
	AwaitTurn(ctx context.Context, mine, ahead Claim) (first bool, err error)
}
