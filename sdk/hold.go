package sdk

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

// releaseTime bounds Release, with room to spare under the 5 s that it promises.
const releaseTime = 4500 * time.Millisecond

var errEarlierRelease = errors.New("an earlier release of this client has not been confirmed")

// Hold is one successful acquisition. It is safe for concurrent use, and must be released.
type Hold struct {
	client *Client
	// claim is shared by a whole nest. A multi-lock's hold has none, and has parts instead.
	claim *claim
	parts []*Hold
	// parent is the hold that this one re-entered.
	parent *Hold
	// owner is the goroutine that acquired a lock's hold, and so may re-enter it.
	owner goroutineID
	read  bool
	// base is the parent of Context.
	base context.Context

	// Guarded by client.mu.
	released bool
	// gathering marks a part of a multi-lock that is still waiting for its other names.
	gathering bool
	// lossAtRelease is the loss that Release found.
	lossAtRelease *Loss
	// children counts the holds that re-entered this one and are not done, with all under them.
	children int
	// gate orders those who re-enter under this hold. Read holds share their parent's.
	gate *gate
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
	return h.err("hold")
}

func (h *Hold) err(op string) error {
	if h.claim == nil {
		return h.partsErr(op)
	}
	loss := h.lossAtRelease
	if !h.released {
		loss = h.claim.lost()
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
		deadlines = append(deadlines, part.claim.lease.deadline)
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
	if err := h.err("fence"); err != nil {
		return store.Claim{}, err
	}
	h.claim.fenced = true
	return h.claim.Claim, nil
}

// Release ends the hold and its contexts. Any goroutine may call it, and it takes 5 s at most.
//
// Once it has returned nil, anyone's next attempt sees the release. It returns [ErrLost] if the
// hold was lost, [ErrReleased] if it was called before, and [ErrUnavailable] if the store did
// not confirm; then the client keeps trying by itself.
func (h *Hold) Release() error {
	if h.isZero() {
		return errNilHold
	}
	if h.claim == nil {
		return h.releaseParts()
	}
	c, cl := h.client, h.claim
	c.mu.Lock()
	if h.released {
		c.mu.Unlock()
		return &opError{"release", &cl.Resource, ErrReleased}
	}
	h.lossAtRelease = cl.lost()
	h.released = true
	h.endContexts(ErrReleased)
	var err error
	var observed endings
	if h.leaveNest() && cl.state == held {
		observed, cl.observed = cl.observed, nil
		err = cl.release()
		cl.stopRunning()
	}
	foundByRemoval := h.lossAtRelease == nil && cl.departure.loss != nil
	if foundByRemoval {
		h.lossAtRelease = cl.departure.loss
	}
	if h.lossAtRelease != nil {
		err = h.lossAtRelease
	}
	c.mu.Unlock()

	if err != nil {
		err = &opError{"release", &cl.Resource, err}
	}
	if foundByRemoval {
		cl.reportLoss(observed, err)
	} else {
		c.report.ended(observed, nil)
	}
	return err
}

// release takes a held claim out of the store, and gives up client.mu meanwhile.
func (cl *claim) release() error {
	c := cl.client()
	began := time.Now()
	cl.leave()
	c.mu.Unlock()
	ctx := newAttemptContext(context.Background(), attemptTimeout(0))
	err := cl.remove(ctx, false)
	ctx.cancel()
	if err != nil {
		c.report.later(func() { c.report.storeFailed("remove", err) })
	}
	c.mu.Lock()
	if err != nil {
		cl.keepRemoving(true)
	}
	if cl.loss != nil {
		return nil //nolint:nilerr // The caller hears of the loss, and need not wait to hear more.
	}
	if settled := cl.awaitSettled(releaseTime-time.Since(began), nil); !settled || cl.departure.failure != nil {
		return unavailable(cmp.Or(cl.departure.failure, errEarlierRelease))
	}
	return nil
}

// run calls fn under the hold and releases it, however fn ends.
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
