package sdk

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coco/coco/sdk/store"
)

var errOwnClaim = errors.New("a write got no answer, and the claim that it may have left has not been removed")

// gathering takes a multi-lock's names, one after the other.
type gathering struct {
	// one is the handle of the name whose turn it is.
	one    handle
	caller goroutineID
	// carried are the names that the caller's context has holds on. The caller may be about to re-enter those.
	carried map[string]bool
	// ahead are the holds on the next names, which were taken together with an earlier one. Tried says that the
	// name after those must be taken by itself.
	ahead []*Hold
	tried bool
	// reach is the most names to try in one write. It follows how many were free lately. Otherwise each busy
	// name would cost a claim on every name after it.
	reach int
	// leftOver has, by name, the withdrawn claims that the store may still have.
	leftOver map[string]*claim
}

func (h *handle) newGathering(ctx context.Context, caller goroutineID) *gathering {
	g := &gathering{one: *h, caller: caller, carried: map[string]bool{}, reach: len(h.names), leftOver: map[string]*claim{}}
	g.one.names = nil
	for b := bindingOf(ctx); b != nil; b = b.outer {
		if cl := b.hold.claim; cl != nil && b.hold.client == h.client {
			g.carried[cl.Resource.Name] = true
		}
	}
	return g
}

// next takes the first of the names.
func (g *gathering) next(ctx context.Context, names nameList, wait time.Duration) (*Hold, error) {
	began := time.Now()
	if len(g.ahead) == 0 && !g.tried {
		names = names[:min(len(names), g.reach)]
		if i := slices.IndexFunc(names, func(name string) bool { return g.carried[name] }); i >= 0 {
			names = names[:i]
		}
		if len(names) > 1 {
			if err := g.takeFree(ctx, names, wait); err != nil {
				return nil, err
			}
		}
	}
	if len(g.ahead) == 0 {
		g.tried = false
		return g.takeOne(ctx, waitLeft(wait, began))
	}
	part := g.ahead[0]
	g.ahead = g.ahead[1:]
	part.client.mu.Lock()
	defer part.client.mu.Unlock()
	part.base = ctx
	return part, nil
}

// takeOne takes a name as a lock would. If the call's own claim may be all that turned it away, the name is not
// known to be busy, and the fault is the store's.
func (g *gathering) takeOne(ctx context.Context, wait time.Duration) (*Hold, error) {
	own := g.leftOver[g.one.resource.Name]
	inDoubt := wait <= 0 && own != nil && !isClosed(own.settled)
	hold, err := g.one.enter(ctx, wait, g.caller)
	if inDoubt && errors.Is(err, ErrTimeout) {
		return nil, unavailable(errOwnClaim)
	}
	return hold, err
}

// takeFree takes the first of the names in one write, for as long as they are free, and puts their holds in ahead.
// It never waits for a name, and fails only if it gets no lease: whatever else stops it is found out when that
// name is taken by itself.
//
// The store writes no claim without those before it, so others see just what they would if the names were
// taken one at a time in their order. That is why a multi-lock cannot deadlock.
func (g *gathering) takeFree(ctx context.Context, names nameList, wait time.Duration) error {
	k, err := g.one.client.begin(ctx, wait)
	if err != nil {
		return nil
	}
	defer k.end()
	var writer store.MultiWriter
	var group []*claim
	first := g.one.newAcquisition(k, g.caller)
	first.options.NoWait, first.wanted.Since, first.wanted.Under = true, time.Now(), k.under
	err = first.onLiveLease(func(l *lease) {
		if writer, _ = l.remote.(store.MultiWriter); writer != nil {
			group = first.addFreeClaimsLocked(l, names[:min(len(names), writer.MaxEnqueue())])
		}
	})
	if err != nil || len(group) == 0 {
		return err
	}
	k.placeTogether(writer, group)

	for _, cl := range group {
		hold := first.take(cl, nil)
		if hold == nil {
			break
		}
		g.ahead = append(g.ahead, hold)
	}
	rest := group[len(g.ahead):]
	g.tried, g.reach = len(rest) > 0, max(g.reach/2, 2*(len(g.ahead)+1))

	// A claim that may have been written must be out of the way before its name is tried again.
	until := time.Now().Add(min(k.timeLeft()/2, callGrace))
	for _, cl := range rest {
		_ = cl.withdraw() // A loss only means that the name is tried again.
	}
	for _, cl := range rest {
		if !awaitClosed(k.ctx, cl.settled, until) {
			g.leftOver[cl.Resource.Name] = cl
		}
	}
	return nil
}

// addFreeClaimsLocked makes claims like a's on the first of the names, up to one that this client knows to be
// in use. It makes none if that would be fewer than two. Each claim keeps its queue in use.
func (a *acquisition) addFreeClaimsLocked(l *lease, names nameList) (group []*claim) {
	c, one := a.client, *a
	for i, name := range names {
		if q := c.queues[store.Resource{Kind: store.KindLock, Name: name}]; q != nil && !q.core.LooksFree(&a.wanted) {
			names = names[:i]
			break
		}
	}
	if len(names) < 2 {
		return nil
	}
	for _, name := range names {
		one.wanted.Resource.Name = name
		one.queue = c.queueLocked(one.wanted.Resource, a.settings)
		cl, _ := one.addClaimLocked(l)
		one.wanted.Under, one.options.Follows, group = cl.Ref(), true, append(group, cl)
	}
	return group
}

// placeTogether makes one attempt to write the claims, and tells their cores how it went.
func (k *call) placeTogether(writer store.MultiWriter, group []*claim) {
	c, l := k.client, group[0].lease
	var placements []store.Placement
	var attempt writeAttempts
	err := k.awaitTurnToSend(c.claimThrottle)
	if err == nil {
		err = k.send(c.claimThrottle, min(attemptTimeout.First, k.timeLeft()), func(ctx context.Context) error {
			return attempt.send(ctx, l, func() (err error) {
				placements, err = writer.EnqueueFree(ctx, storedClaims(group))
				return err
			})
		})
	}
	if attempt.doubtful && k.stopped() == nil {
		c.report.storeFailed("enqueue", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, cl := range group {
		var placed store.Placement
		if i < len(placements) {
			placed = placements[i]
		}
		_ = cl.placedLocked(placed, attempt, err) // A claim that is not granted is tried again.
	}
}

func storedClaims(group []*claim) []store.Claim {
	claims := make([]store.Claim, len(group))
	for i, cl := range group {
		claims[i] = cl.stored()
	}
	return claims
}
