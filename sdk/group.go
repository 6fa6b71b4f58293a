package sdk

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/coco/coco/sdk/store"
)

// Group is the processes that are alive under one name.
type Group struct{ handle handle }

// Member is one running call of [Group.Join].
type Member struct {
	// Value is what the member gave to Join, such as its address.
	Value string
	// Token tells members apart, and is higher for one that joined later.
	Token int64
}

// Group returns the group of this name.
func (c *Client) Group(name string, opts ...Option) *Group {
	h := c.newHandle(store.KindGroup, name, onGroup, longLived(opts))
	h.limit = store.NoLimit
	return &Group{h}
}

// Join makes the caller a member while fn runs, and returns fn's error. Others see value, of up to 4096
// characters, meanwhile. A process that dies stays a member until its lease runs out.
//
// If the membership is lost, fn's context ends and Join returns [ErrLost]. [Client.Shutdown] also
// ends that context, with [ErrClosed] as its cause.
func (g *Group) Join(ctx context.Context, value string, fn func(context.Context) error) error {
	h := orZero(g).handle.announcing(value)
	if fn == nil {
		return h.fail("join", cmp.Or(h.invalid, errNilFunction))
	}
	_, err := h.do(ctx, h.wait(), func(ctx context.Context) error {
		ctx, stop := h.client.untilShutdown(ctx)
		defer stop()
		return fn(ctx)
	})
	return err
}

// Members returns the present members, in the order in which they joined.
func (g *Group) Members(ctx context.Context) ([]Member, error) {
	h := &orZero(g).handle
	q, err := h.readQueue(ctx)
	if err != nil {
		return nil, h.fail("read the members of", err)
	}
	return membersOf(mirror()(store.Change{Reset: true, Joined: q.Claims})), nil
}

// Observe yields the present members and then each change, as [Group.Members] would return them. A slow
// reader skips to the latest. It rides out outages, and ends with an error: when ctx ends, the client
// closes or the store refuses.
//
// An observer that has been out of touch with the store for a renewal interval no longer knows who is
// alive. It yields no members then, and the present ones when it is back in touch.
func (g *Group) Observe(ctx context.Context) iter.Seq2[[]Member, error] {
	states := observeClaims(&orZero(g).handle).all(ctx)
	return func(yield func([]Member, error) bool) {
		for claims, err := range states {
			if !yield(membersOf(claims), err) {
				return
			}
		}
	}
}

// membersOf stops at a record that cannot be read, as no claim is admitted behind one.
func membersOf(claims []*store.Claim) (members []Member) {
	for _, c := range claims {
		if c.Unreadable {
			break
		}
		members = append(members, Member{Value: c.Value, Token: c.Token})
	}
	return members
}

// observeClaims follows all the claims of h's queue.
func observeClaims(h *handle) observation[[]*store.Claim] {
	return observation[[]*store.Claim]{handle: h, start: mirror, same: func(a, b []*store.Claim) bool {
		return slices.EqualFunc(a, b, func(a, b *store.Claim) bool { return a.Token == b.Token })
	}}
}

// mirror returns a function that takes in a queue's changes, and returns its claims after each in a new slice.
func mirror() func(store.Change) []*store.Claim {
	var claims []*store.Claim
	return func(change store.Change) []*store.Claim {
		if change.Reset {
			claims = nil
		}
		left := make(map[string]bool, len(change.Left))
		for _, key := range change.Left {
			left[key] = true
		}
		claims = slices.DeleteFunc(slices.Clone(claims), func(c *store.Claim) bool { return left[c.Key] })
		for i := range change.Joined {
			claims = append(claims, &change.Joined[i])
		}
		return claims
	}
}
