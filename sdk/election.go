package sdk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

// electionRetries lengthen Run's pause while attempts end quickly, so that a function which fails at
// once, or a store which refuses, does not make it spin.
var electionRetries = retry.Policy{
	Pause: retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}, Exact: true, HealthyAfter: 5 * time.Second,
}

// Election chooses one leader at a time, in the order the candidates came.
type Election struct{ handle handle }

// Leader is who leads. The zero Leader is nobody.
type Leader struct {
	// Value is what the leader gave to [Election.Run] or [Election.Lead].
	Value string
	// Token is the term's fencing token.
	Token int64
}

// Election returns the election of this name.
func (c *Client) Election(name string, opts ...Option) *Election {
	// Observers read the store, so a term may begin only when the store shows it: there is no local hand-off.
	return &Election{c.newHandle(store.KindElection, name, onElection, longLived(opts))}
}

// Lead waits to be elected, runs fn for one term and resigns when fn returns. Others see value,
// of up to 4096 characters, meanwhile. If the term is lost, fn's context ends and Lead returns
// [ErrLost]. [Client.Shutdown] lets fn finish, as it does any work under a hold, so a service that
// should always have a leader uses [Election.Run], which Shutdown ends.
func (e *Election) Lead(ctx context.Context, value string, fn func(context.Context) error) error {
	h := orZero(e).handle.announcing(value)
	_, err := h.do(ctx, h.wait(), fn)
	return err
}

// Run stands for election, and runs fn for each term that it wins, until ctx ends or the client
// shuts down. Either ends fn's context, and Run returns nil once fn has returned and the term is
// given up. Others see value, as with [Election.Lead].
//
// When a term is lost, fn returns or the store is unavailable, Run logs any error and stands again
// after a pause of at most 5 s. It returns an error only for a bad name, option or argument.
func (e *Election) Run(ctx context.Context, value string, fn func(context.Context) error) error {
	h := orZero(e).handle.announcing(value)
	if err := h.checkRun(ctx, fn != nil); err != nil {
		return h.fail("stand for", err)
	}
	return h.keepHolding(ctx, electionRetries, h.wait(), "a term ended with an error; standing again", fn)
}

// checkRun is check for a call that also needs a function.
func (h *handle) checkRun(ctx context.Context, hasFunction bool) error {
	if !hasFunction {
		return cmp.Or(h.check(ctx), errNilFunction)
	}
	return h.check(ctx)
}

// keepHolding runs fn under one hold after another, until ctx ends or the client shuts down. It logs
// the warning for each hold that ends with an error.
func (h *handle) keepHolding(ctx context.Context, retries retry.Policy, wait time.Duration, warning string, fn func(context.Context) error) error {
	ctx, stop := h.client.untilShutdown(ctx)
	defer stop()
	for range retries.Attempts(ctx) {
		ran, err := h.do(ctx, wait, fn)
		switch {
		case ctx.Err() != nil, !ran && errors.Is(err, ErrClosed):
			return nil
		case !ran && errors.Is(err, ErrInvalidArgument):
			return err
		case ran && err != nil:
			// A store that fails is logged where it fails, and a wait that runs out is no fault.
			h.client.report.warn(warning, slog.String("name", h.resource.Name), slog.String("error", err.Error()))
		}
	}
	return nil
}

// announcing returns a copy of h whose claims have this value.
func (h *handle) announcing(value string) handle {
	with := *h
	with.value = value
	with.invalid = cmp.Or(h.invalid, argument("value", checkText(value, maxTextLength)))
	return with
}

// HoldFrom returns the term that ctx carries, for its token and its fence.
func (e *Election) HoldFrom(ctx context.Context) (*Hold, bool) { return orZero(e).handle.holdFrom(ctx) }

// Leader returns the present leader, or false if there is none.
func (e *Election) Leader(ctx context.Context) (Leader, bool, error) {
	h := &orZero(e).handle
	q, err := h.readQueue(ctx)
	if err != nil {
		return Leader{}, false, h.fail("read the leader of", err)
	}
	if len(q.Claims) == 0 {
		return Leader{}, false, nil
	}
	leader := leaderOf(&q.Claims[0])
	return leader, leader != Leader{}, nil
}

// readQueue reads h's queue as the store has it.
func (h *handle) readQueue(ctx context.Context) (q store.Queue, err error) {
	if err := h.check(ctx); err != nil {
		return q, err
	}
	err = h.client.ask(ctx, "read", func(ctx context.Context) (err error) {
		q, err = h.client.store.Queue(ctx, h.resource)
		return err
	})
	return q, err
}

func leaderOf(first *store.Claim) Leader {
	if first == nil || first.Unreadable {
		return Leader{}
	}
	return Leader{Value: first.Value, Token: first.Token}
}
