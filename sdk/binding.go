package sdk

import (
	"context"

	"github.com/coco/coco/sdk/store"
)

type bindingKey struct{}

// binding is a context that carries a hold, and ends with it.
type binding struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
	// outer is the next binding up the chain of contexts.
	outer *binding
	// detached says that a context which cannot be cancelled lies between this and outer.
	detached bool
	// sharer is set only by ShareHolds, to the goroutine whose holds it shares. Such a binding
	// repeats the hold of outer, and has no cancel.
	sharer goroutineID
}

// isCutOff reports whether a child of b does not end with it, as after [context.WithoutCancel].
func (b *binding) isCutOff(child context.Context) bool { return child.Done() == nil && b.Done() != nil }

func (b *binding) Value(key any) any {
	if key == (bindingKey{}) {
		return b
	}
	return b.Context.Value(key)
}

func bindingOf(ctx context.Context) *binding {
	b, _ := ctx.Value(bindingKey{}).(*binding)
	return b
}

// HoldFrom returns the newest unreleased hold that ctx carries, on whatever resource. It gives the
// function of a Do, a [Guard], an [Election.Lead] or a [Client.Once] its token and its fence.
func HoldFrom(ctx context.Context) (*Hold, bool) {
	return findHold(ctx, func(*Hold) bool { return true })
}

// findHold returns the newest unreleased hold of ctx that matches. match runs under its client's mu.
func findHold(ctx context.Context, match func(*Hold) bool) (*Hold, bool) {
	if ctx == nil {
		return nil, false
	}
	for b := bindingOf(ctx); b != nil; b = b.outer {
		h := b.hold
		h.client.mu.Lock()
		found := !h.released && match(h)
		h.client.mu.Unlock()
		if found {
			return h, true
		}
	}
	return nil, false
}

// WithoutHolds returns a context that ends with ctx and carries none of its holds. A call that
// gets it queues like anyone else, even on the holder's goroutine or under [ShareHolds].
func WithoutHolds(ctx context.Context) context.Context {
	if ctx == nil {
		return nil // The call that gets it reports the nil context.
	}
	return context.WithValue(ctx, bindingKey{}, (*binding)(nil))
}

// Context is [Hold.Bind] of the context that acquired the hold.
func (h *Hold) Context() context.Context {
	if h.isZero() {
		return endedContext(errNilHold)
	}
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	if h.main == nil {
		h.main = h.newBindingLocked(h.base)
	}
	return h.main
}

// Bind returns a child of parent that carries the hold, and that also ends when the hold is
// lost or released, or the client closes. [context.Cause] says which.
//
// Any goroutine may use the result, but only the one that acquired the hold re-enters with it.
// To hand just this hold over to another goroutine, give it ShareHolds(h.Bind(WithoutHolds(ctx))).
func (h *Hold) Bind(parent context.Context) context.Context {
	if h.isZero() {
		return endedContext(errNilHold)
	}
	if parent == nil {
		return endedContext(&opError{"bind", label("hold"), errNilContext})
	}
	for _, part := range h.parts {
		parent = part.Bind(parent)
	}
	mu := &h.client.mu
	mu.Lock()
	defer mu.Unlock()
	b := h.newBindingLocked(parent)
	if h.endedBy == nil {
		if h.others == nil {
			h.others = map[*binding]struct{}{}
		}
		h.others[b] = struct{}{}
		// A long hold must not collect the contexts of every request that it was bound to.
		context.AfterFunc(b, func() {
			mu.Lock()
			defer mu.Unlock()
			delete(h.others, b)
		})
	}
	return b
}

func endedContext(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

func (h *Hold) newBindingLocked(parent context.Context) *binding {
	b := &binding{hold: h, outer: bindingOf(parent)}
	b.detached = b.outer != nil && b.outer.isCutOff(parent)
	b.Context, b.cancel = context.WithCancelCause(parent)
	if h.checkDeadlinesLocked(); h.endedBy != nil {
		b.cancel(h.endedBy)
	}
	return b
}

func (h *Hold) endContextsLocked(cause error) {
	if h.endedBy == nil {
		h.endedBy = cause
		if h.main != nil {
			h.main.cancel(cause)
		}
		for b := range h.others {
			b.cancel(cause)
		}
		h.others = nil
	}
	if h.node != nil {
		h.node.End()
	}
}

// isOn reports whether h is a hold of c on r, released or not.
func (h *Hold) isOn(c *Client, r store.Resource) bool {
	return h.client == c && h.claim != nil && h.claim.Resource == r
}
