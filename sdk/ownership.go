package sdk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/coco/coco/sdk/store"
)

// ownHoldPatience is how long a call waits behind a hold of its own context before that is logged.
const ownHoldPatience = 5 * time.Second

const ownHoldAdvice = "only the goroutine that acquired a hold re-enters it; " +
	"if the holder waits for this goroutine, give it sdk.ShareHolds(ctx)"

// goroutineID names a goroutine. The runtime never gives one out twice.
type goroutineID uint64

// noGoroutine owns no hold, not even one that was acquired in its name.
const noGoroutine goroutineID = 0

// currentGoroutine reads the id from the first line of a stack trace, "goroutine 18 [running]:",
// which is the only place where the standard library shows it. That takes microseconds, and longer
// on a deep stack, so do not call it under client.mu or twice in one call.
func currentGoroutine() goroutineID {
	var buffer [32]byte
	line := bytes.TrimPrefix(buffer[:runtime.Stack(buffer[:], false)], []byte("goroutine "))
	digits, _, _ := bytes.Cut(line, []byte(" "))
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return noGoroutine
	}
	return goroutineID(id)
}

// ShareHolds returns a child of ctx with which any goroutine may re-enter the holds that ctx
// carries. Those goroutines take turns with each other, but nothing keeps the holder out
// meanwhile, so the holder must wait for them before it goes on with the guarded work.
//
// It shares the newest lock that ctx carries, and the others that the same goroutine acquired. So
// background work that shares a lock of its own does not also share the one it was started under.
// A hold that is acquired later, with the result or a child of it, is not shared either.
//
// A context that is cut off from its hold, as by [context.WithoutCancel], can be shared only on the
// holder's goroutine. Background work could otherwise let itself in.
func ShareHolds(ctx context.Context) context.Context {
	if ctx == nil {
		return nil // The call that gets it reports the nil context.
	}
	newest := bindingOf(ctx)
	detached := newest != nil && newest.isCutOff(ctx)
	for b, background := newest, detached; b != nil; b, background = b.outer, background || b.detached {
		switch owner := b.hold.owner; {
		case owner == noGoroutine:
		case background && owner != currentGoroutine():
			return ctx
		default:
			return &binding{Context: ctx, hold: newest.hold, outer: newest, detached: detached, sharer: owner}
		}
	}
	return ctx
}

// holdToReenterLocked returns the newest hold on r in ctx that the caller may re-enter: one that it
// acquired itself, or one that was shared. If there is none, behind says that ctx carries another
// goroutine's hold on r, for which the caller has to queue.
//
// Sharing does not extend to background work, because the holder does not wait for that. The
// chain of contexts shows such work in two ways. Either the context was cut off from the hold's
// cancellation after it was shared, or a goroutine that re-entered has passed its own hold's
// context on without sharing that too:
//
//	lock.Do(shared, func(ctx context.Context) error { go lock.Do(ctx, work); ... })
func (c *Client) holdToReenterLocked(ctx context.Context, r store.Resource, caller goroutineID) (_ *Hold, behind bool) {
	var unshared *Hold // The newest hold on r that is not the caller's to re-enter.
	var sharers []goroutineID
	b := bindingOf(ctx)
	for detached := b != nil && b.isCutOff(ctx); b != nil; b, detached = b.outer, detached || b.detached {
		if b.sharer != noGoroutine && !detached {
			sharers = append(sharers, b.sharer)
		}
		h := b.hold
		if !h.isOn(c, r) {
			continue
		}
		shared := slices.Contains(sharers, h.owner) && (unshared == nil || unshared == h)
		if shared || caller != noGoroutine && h.owner == caller {
			if !h.released {
				return h, false
			}
			continue
		}
		behind = behind || !h.released
		if unshared == nil {
			unshared = h
		}
	}
	return nil, behind
}

// runBehindOwnHold is run for a call whose context carries another goroutine's hold on the same
// lock. If that holder is waiting for this call, neither can go on. We cannot see whether it is,
// so the call queues like any other, and names the remedy if the wait is long or runs out.
func (a *acquisition) runBehindOwnHold() (*Hold, error) {
	c, ctx, r, caller := a.client, a.user, a.wanted.Resource, a.owner
	warning := time.AfterFunc(ownHoldPatience, func() {
		c.mu.Lock()
		_, behind := c.holdToReenterLocked(ctx, r, caller)
		c.mu.Unlock()
		if behind {
			c.report.warnEvery(failureLogInterval, "a call waits behind a hold in its own context",
				slog.String("name", r.Name), slog.String("advice", ownHoldAdvice))
		}
	})
	defer warning.Stop()
	hold, err := a.run()
	if errors.Is(err, ErrTimeout) {
		err = fmt.Errorf("%w; the call waited behind a hold in its own context: %s", err, ownHoldAdvice)
	}
	return hold, err
}
