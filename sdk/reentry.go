package sdk

import (
	"context"
	"errors"
	"fmt"

	"github.com/coco/coco/sdk/internal/nest"
	"github.com/coco/coco/sdk/store"
)

// reenter returns a hold under the one on r that the call's context carries. If the caller may re-enter
// none, it returns no hold and no error, and behind says whether there is one of another goroutine's.
func (k *call) reenter(r store.Resource, read bool, caller goroutineID) (h *Hold, behind bool, err error) {
	if r.Kind != store.KindLock || bindingOf(k.user) == nil {
		return nil, false, nil
	}
	for {
		if h, behind, err = k.joinNest(r, read, caller); h == nil {
			return nil, behind, err
		}
		switch err := k.leaveLine(h, k.wait(h.node.Ready(), k.waitEnd)); {
		case err == nil:
			return h, false, nil
		case !errors.Is(err, errAgain):
			return nil, false, err
		}
	}
}

// joinNest returns a new hold that may still have to wait for its turn.
func (k *call) joinNest(r store.Resource, read bool, caller goroutineID) (_ *Hold, behind bool, _ error) {
	c := k.client
	c.mu.Lock()
	defer c.mu.Unlock()
	parent, behind := c.holdToReenterLocked(k.user, r, caller)
	if parent == nil {
		return nil, behind, nil
	}
	cl := parent.claim
	if cl.checkDeadlinesLocked(); cl.loss != nil {
		return nil, false, cl.loss
	}
	node, err := parent.node.Enter(read)
	if errors.Is(err, nest.ErrDeadlock) {
		return nil, false, fmt.Errorf("%w while %w", ErrUpgrade, err)
	} else if err != nil {
		return nil, false, ErrUpgrade
	}
	h := &Hold{client: c, claim: cl, node: node, parent: parent, owner: caller, base: k.user}
	if cl.nested == nil {
		cl.nested = map[*Hold]struct{}{}
	}
	cl.nested[h], k.behind = struct{}{}, node.Waiting()
	return h, false, nil
}

// leaveLine ends the wait of a hold from joinNest, which ended with waitErr. It returns errAgain if the
// parent was released meanwhile.
func (k *call) leaveLine(h *Hold, waitErr error) error {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	if h.node.StopWaiting() {
		// Whatever ended the wait, the hold is in the nest, and may be all that keeps the claim: it needs a Release.
		return nil
	}
	delete(h.claim.nested, h)
	switch {
	case !h.parent.released && h.claim.loss != nil:
		return h.claim.loss
	case errors.Is(waitErr, errWaitOver):
		return fmt.Errorf("%w: the call waited behind another that re-entered the hold in its own context: "+
			"calls under sdk.ShareHolds take turns, and a nested call needs the newest hold's context", ErrTimeout)
	case waitErr != nil:
		return waitErr
	}
	return errAgain
}

// lossOr returns the loss of the hold that a call could not even begin to re-enter, or else err, which
// would only say that the loss has ended ctx.
func (c *Client) lossOr(ctx context.Context, r store.Resource, caller goroutineID, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if parent, _ := c.holdToReenterLocked(ctx, r, caller); parent != nil && parent.claim.loss != nil {
		return parent.claim.loss
	}
	return err
}
