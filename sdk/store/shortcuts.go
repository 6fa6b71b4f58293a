package store

import (
	"context"
	"time"
)

// The interfaces in this file are optional, and each saves commits or round trips. Without one, the SDK gets the
// same result from the methods of Store and Lease.

// MultiWriter is a [Lease] that writes the claims of a multi-lock together.
type MultiWriter interface {
	// MaxEnqueue is the most claims that EnqueueFree should be given.
	MaxEnqueue() int

	// EnqueueFree appends claims in their order, each as [Lease.Enqueue] does with IfEmpty, and stops at the first
	// that is kept out. It returns the placements of those before that one, which are all First. It may also stop
	// sooner. The claims are new, and each is on another resource.
	//
	// No claim may be written unless all those before it have been. A multi-lock that had a later name
	// without an earlier one could turn away the very caller that keeps it from the earlier one.
	//
	// The SDK does not repeat the call. After an error it removes every one of the claims.
	EnqueueFree(ctx context.Context, claims []Claim) ([]Placement, error)

	// RemoveAll is [Lease.Remove] for each of the claims, and returns each one's error. It need not be atomic.
	RemoveAll(ctx context.Context, claims []Claim) []error
}

// RunFinisher is a [Lease] that records a run and releases its claim in one write.
type RunFinisher interface {
	// FinishRun is [Lease.RecordRun] and then [Lease.Remove], atomically. It also returns nil if the claim has
	// gone and the run's record is this claim's own, because an earlier call has then done both.
	FinishRun(ctx context.Context, c Claim, run string, keep time.Duration) error
}

// EarlyGranter is a [Store] whose new leases can take claims during the last round trip of their grant.
type EarlyGranter interface {
	// GrantEarly is [Store.Grant], and on the way may call early once with the lease that it is going to return.
	// From then on the SDK may enqueue and remove claims. It believes no placement until GrantEarly has
	// returned nil, and closes the lease if it returns an error.
	GrantEarly(ctx context.Context, owner Owner, ttl time.Duration, early func(Lease)) (Lease, error)

	// Self returns its receiver. The SDK calls GrantEarly only if that is the very store that it was given, so
	// that it never passes by the Grant of a store that embeds or wraps this one.
	Self() Store
}
