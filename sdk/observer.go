package sdk

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Observer is the hook that metrics and tracing use; see the prommetrics and oteltrace
// packages. Its methods are called concurrently and never by the watchdog itself, so a slow
// one delays at most the call it observes and cannot cost a lease. A panic is logged.
type Observer interface {
	// WaitStarted is called when an acquisition or a wait for a latch begins. The function
	// it returns gets the outcome, once: nil, or the error that the caller gets.
	WaitStarted(ctx context.Context, r store.Resource) (ended func(err error))

	// HoldStarted is called after a grant, and not for re-entry. It returns ctx or a child of
	// it, which becomes the parent of [Hold.Context], and a function that is called once
	// when the hold ends: with nil for a release, or with an error that holds a [*Loss].
	HoldStarted(ctx context.Context, r store.Resource, token int64) (_ context.Context, ended func(err error))

	// Renewed is called after each attempt to renew a lease.
	Renewed(took time.Duration, err error)

	// StoreFailed is called when a call to the store fails, whether or not it is retried.
	// The operation is one of a small fixed set, such as "enqueue" and "renew".
	StoreFailed(operation string, err error)
}
