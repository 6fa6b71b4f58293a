package sdk

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coco/coco/sdk/internal/nest"
	"github.com/coco/coco/sdk/store"
)

// Hold is one successful acquisition. It is safe for concurrent use, and must be released.
type Hold struct {
	client *Client
	// claim is shared by a whole nest. A multi-lock's hold has none, and has parts instead.
	claim *claim
	parts []*Hold
	// node is its place in the nest, and parent the hold that it re-entered, if any.
	node   *nest.Node
	parent *Hold
	// owner is the goroutine that acquired a lock's hold, and so may re-enter it.
	owner goroutineID

	// The rest is guarded by client.mu.
	// base is the parent of Context.
	base     context.Context
	released bool
	// gathering marks a part of a multi-lock that is still waiting for its other names.
	gathering bool
	// lossAtRelease is the loss that Release found.
	lossAtRelease *Loss
	// endedBy is the cause of the hold's contexts, once they have ended.
	endedBy error
	main    *binding
	others  map[*binding]struct{}
}

// Token is the fencing token. It rises from each exclusive grant of a name to the next, so a
// database can refuse a writer whose token is lower than one it has seen. Re-entry keeps it.
// Permits and read holds get unique tokens that order nothing.
//
// A multi-lock's token rises from each grant of the same set of names to the next. Each name also
// has its own, on the hold that [Lock.HoldFrom] finds.
func (h *Hold) Token() int64 {
	if h.isZero() {
		return 0
	}
	if h.claim == nil {
		return h.highestToken()
	}
	return h.claim.Token
}

// Err is nil while the hold is held, and then [ErrLost] or [ErrReleased]. It reads the clock,
// so it is right even straight after the process was frozen.
func (h *Hold) Err() error {
	if h.isZero() {
		return errNilHold
	}
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	h.checkDeadlinesLocked()
	return h.errLocked("hold")
}

// checkDeadlinesLocked loses the hold, or its parts, if the clock has passed a deadline.
func (h *Hold) checkDeadlinesLocked() {
	if h.claim != nil && !h.released {
		h.claim.checkDeadlinesLocked()
	}
	for _, part := range h.parts {
		part.checkDeadlinesLocked()
	}
}

func (h *Hold) errLocked(op string) error {
	if h.claim == nil {
		return h.partsErrLocked(op)
	}
	loss := h.lossAtRelease
	if !h.released {
		loss = h.claim.loss
	}
	switch {
	case loss != nil:
		return &opError{op, &h.claim.Resource, loss}
	case h.released:
		return &opError{op, &h.claim.Resource, ErrReleased}
	}
	return nil
}

// Deadline is when the hold will be lost unless its lease is renewed first, so it moves later for
// as long as all is well. If this process freezes, its claim stays for at least a fifth of the
// lease past it, so another process that knows the deadline can stop the work in time.
// The hold can end sooner, which only [Hold.Err] and the hold's context show.
func (h *Hold) Deadline() time.Time {
	if h.isZero() {
		return time.Time{}
	}
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	parts := h.parts
	if h.claim != nil {
		parts = []*Hold{h}
	}
	var deadlines []time.Time
	for _, part := range parts {
		deadlines = append(deadlines, part.claim.lease.watchdog.Deadline())
		if end := part.claim.holdEnd; !end.IsZero() {
			deadlines = append(deadlines, end)
		}
	}
	return slices.MinFunc(deadlines, time.Time.Compare)
}

// FenceClaim is for a store's own Fence function, such as etcdstore's. It returns the claim
// that a guarded write must find, and from then on nobody enters until that claim has left the
// store. It fails once the hold is lost or its release has begun.
func (h *Hold) FenceClaim() (store.Claim, error) {
	if h.isZero() {
		return store.Claim{}, errNilHold
	}
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	if h.claim == nil {
		return store.Claim{}, &opError{"fence", h.names(), invalid("fence each name, with the hold that HoldFrom finds for it")}
	}
	if err := h.fenceLocked(); err != nil {
		return store.Claim{}, err
	}
	return h.claim.stored(), nil
}

func (h *Hold) fenceLocked() error {
	h.checkDeadlinesLocked()
	if err := h.errLocked("fence"); err != nil {
		return err
	}
	h.claim.queue.core.Fence(h.claim.Claim)
	return nil
}

// run calls fn under the hold and releases it, however fn ends. It reports a loss. It does not report a
// release that the store has yet to confirm, since the work is done and the client keeps trying.
func (h *Hold) run(fn func(context.Context) error) (err error) {
	defer func() {
		lost := h.Release()
		if errors.Is(lost, ErrReleased) {
			lost = h.Err() // fn released the hold itself.
		}
		if loss, ok := errors.AsType[*Loss](lost); ok && !errors.Is(err, loss) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(h.Context())
}
