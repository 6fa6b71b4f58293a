package sdk

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/coco/coco/sdk/store"
)

// releaseTime bounds Release, with room to spare under the 5 s that it promises.
const releaseTime = 4500 * time.Millisecond

var errEarlierRelease = errors.New("an earlier release of this client has not been confirmed")

// removal is how taking a claim out of the store has gone.
type removal struct {
	// byRelease says that Release makes the first attempt itself, which saves starting a goroutine.
	byRelease bool
	// failure is the last attempt's error, if that was no answer.
	failure error
	// loss is what the store's answer showed to have happened before the removal.
	loss *Loss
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
	last, err := h.releaseLocked()
	c.mu.Unlock()
	if last {
		until := time.Now().Add(releaseTime)
		cl.removeFirst(false)
		err = h.finishRelease(err, until)
	}
	return h.releaseError(err)
}

func (h *Hold) releaseError(err error) error {
	if err != nil {
		return &opError{"release", &h.claim.Resource, err}
	}
	return nil
}

// releaseLocked marks the hold as released, and returns its loss if it has one. If it was the last of its
// nest, the claim begins to leave, which is the moment at which a local hand-off happens.
func (h *Hold) releaseLocked() (last bool, err error) {
	cl := h.claim
	if h.released {
		return false, ErrReleased
	}
	cl.checkDeadlinesLocked()
	if h.released, h.lossAtRelease = true, cl.loss; cl.loss != nil {
		err = cl.loss
	}
	h.endContextsLocked(ErrReleased)
	delete(cl.nested, h)
	if last = h.node.Release() && cl.heldLocked(); last {
		cl.removal.byRelease = true
		cl.queue.runLocked(cl.queue.core.Leave(cl.Claim))
	}
	return last, err
}

// removeFirst makes Release's own attempt to take the claim out of the store. Resent says that an earlier
// write may have done that.
func (cl *claim) removeFirst(resent bool) {
	cl.retryIfFailed(cl.remove(cl.lease.client.removals.context(), resent))
}

// removeTogether is removeFirst for claims of one lease.
func removeTogether(writer store.MultiWriter, group []*claim) {
	ctx := group[0].lease.client.removals.context()
	for i, answer := range writer.RemoveAll(ctx, storedClaims(group)) {
		group[i].retryIfFailed(group[i].noteRemoval(answer, false))
	}
}

func (cl *claim) retryIfFailed(err error) {
	if err != nil {
		cl.lease.client.reportFailure("remove", err)
		cl.keepRemoving(true)
	}
}

// finishRelease follows the first attempt to remove the claim, and returns the error of Release. If the hold is
// known to be lost, its caller hears of that, and need not wait to hear more.
func (h *Hold) finishRelease(lost error, until time.Time) error {
	c, cl := h.client, h.claim
	settled := lost == nil && awaitClosed(context.Background(), cl.settled, until)

	c.mu.Lock()
	cl.stopRunningLocked()
	removal, observed := cl.removal, cl.observed
	h.lossAtRelease = cmp.Or(h.lossAtRelease, removal.loss)
	c.mu.Unlock()

	if lost == nil && removal.loss != nil {
		cl.reportLoss(observed, &opError{"release", &cl.Resource, removal.loss})
		return removal.loss
	}
	c.report.ended(observed, nil)
	if lost == nil && (!settled || removal.failure != nil) {
		return unavailable(cmp.Or(removal.failure, errEarlierRelease))
	}
	return lost
}

// withdraw has a claim that is not held removed in the background, and returns its loss if it has one.
func (cl *claim) withdraw() *Loss {
	cl.lease.client.mu.Lock()
	defer cl.lease.client.mu.Unlock()
	cl.queue.runLocked(cl.queue.core.Leave(cl.Claim))
	return cl.loss
}

func (cl *claim) startRemovalLocked() {
	if cl.stopTimerLocked(); !cl.removal.byRelease {
		cl.keepRemoving(false)
	}
}

// keepRemoving goes on in the background until the store answers or refuses.
func (cl *claim) keepRemoving(resent bool) {
	c := cl.lease.client
	c.tasks.spawn(func() {
		err := c.persist(c.life, "remove", 0, func(ctx context.Context) error {
			defer func() { resent = true }()
			return cl.remove(ctx, resent)
		})
		if err != nil {
			// An audit removes it as a stray, or its lease takes it along.
			c.mu.Lock()
			defer c.mu.Unlock()
			cl.forgetLocked(cl.queue.core.Forget)
		}
	})
}

// remove is one attempt. It returns nil for any answer.
func (cl *claim) remove(ctx context.Context, resent bool) error {
	if isClosed(cl.settled) {
		return nil // The claim has been forgotten with its lease.
	}
	return cl.noteRemoval(cl.lease.remote.Remove(ctx, cl.stored()), resent)
}

// noteRemoval takes in the result of an attempt. It returns nil for any answer.
func (cl *claim) noteRemoval(err error, resent bool) error {
	cl.lease.client.mu.Lock()
	defer cl.lease.client.mu.Unlock()
	switch {
	case !answered(err):
		// This counts even if the claim has been forgotten meanwhile, as its lease may have failed to close.
		cl.removal.failure = err
		return err
	case isClosed(cl.settled):
		return nil
	}
	cl.removal.failure, cl.removal.loss = nil, cl.lossShownBy(err, resent)
	if cl.removal.loss == lossRevoked {
		cl.lease.loseLocked(lossRevoked)
	}
	cl.forgetLocked(cl.queue.core.Removed)
	return nil
}

func (cl *claim) lossShownBy(answer error, resent bool) *Loss {
	if eviction, ok := errors.AsType[*store.Eviction](answer); ok {
		return lossByEviction(eviction)
	}
	switch {
	case errors.Is(answer, store.ErrNoClaim) && !resent:
		// After an earlier attempt, the claim may be gone because that one arrived.
		return lossRemoved
	case errors.Is(answer, store.ErrNoLease) && !cl.lease.watchdog.Overdue():
		// Past its deadline, the lease may just have run out while the removal was held up.
		return lossRevoked
	}
	return nil
}
