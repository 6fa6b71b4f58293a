package store

import (
	"errors"
	"fmt"
)

// These errors are answers: the SDK believes them and does not call again, as it does after any
// other error. A store may wrap them.
var (
	// ErrNoLease means that the lease has expired or was revoked.
	ErrNoLease = errors.New("the lease has ended")
	// ErrNoClaim means that the claim is not in its queue.
	ErrNoClaim = errors.New("the claim is gone")
	// ErrNoLatch means that the latch never existed, has expired or was deleted.
	ErrNoLatch = errors.New("no such latch")
	// ErrRefused marks a failure that trying again will not mend, such as bad credentials or
	// a full store. A refused write may still have happened.
	ErrRefused = errors.New("refused")
)

// Eviction is an operator's demand that a claim go. As an error it matches ErrNoClaim.
type Eviction struct {
	Claim  ClaimRef
	Reason string
	// Forced means that the claim was removed along with the notice.
	Forced bool
}

func (e *Eviction) Error() string { return fmt.Sprintf("evicted by an operator: %q", e.Reason) }

func (e *Eviction) Unwrap() error { return ErrNoClaim }
