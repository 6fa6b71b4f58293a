package sdk

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

// takeFree takes the first of a multi-lock's names in one write, for as long as they are free. Stopped says that the
// name after the last hold has been tried. It never waits for a name, and fails only if it gets no lease:
// whatever else stops it is found out when that name is taken by itself.
//
// The store writes no claim without those before it, so others see just what they would if the names were
// taken one at a time in their order. That is why a multi-lock cannot deadlock.
func (h *handle) takeFree(ctx context.Context, names nameList, wait time.Duration, caller goroutineID) (holds []*Hold, stopped bool, _ error) {
	k, err := h.client.begin(ctx, wait)
	if err != nil {
		return nil, true, nil
	}
	defer k.end()
	var writer store.MultiWriter
	var group []*claim
	first := h.newAcquisition(k, caller)
	first.options.NoWait, first.wanted.Since, first.wanted.Under = true, time.Now(), k.under
	err = first.onLiveLease(func(l *lease) {
		if writer, _ = l.remote.(store.MultiWriter); writer != nil {
			group = first.addFreeClaimsLocked(l, names[:min(len(names), writer.MaxEnqueue())])
		}
	})
	if err != nil || len(group) == 0 {
		return nil, true, err
	}
	k.placeTogether(writer, group)

	for _, cl := range group {
		hold := first.take(cl, nil)
		if hold == nil {
			break
		}
		holds = append(holds, hold)
	}
	// A claim that may have been written must be out of the way before its name is tried again.
	rest, until := group[len(holds):], time.Now().Add(min(k.timeLeft()/2, callGrace))
	for _, cl := range rest {
		_ = cl.withdraw() // A loss only means that the name is tried again.
	}
	for _, cl := range rest {
		awaitClosed(k.ctx, cl.settled, until)
	}
	return holds, len(rest) > 0, nil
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
		one.wanted.Under, group = cl.Ref(), append(group, cl)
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
