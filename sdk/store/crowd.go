package store

import (
	"context"
	"slices"
)

// CrowdWatcher is a [Notifier] that can read and watch only the claims just ahead of a waiter. With it,
// a change to a queue of any kind reaches only the few clients that are near their turn, however many
// wait. A [SelfChecker]'s promise covers these watches too.
//
// In each method, mine is a claim that Enqueue has placed. The other claims are some that the store has
// listed ahead of it, in token order, and any of them may have left since.
type CrowdWatcher interface {
	// ReadAhead reads the claims just ahead of mine, about n of them if there are more. A claim never
	// changes, so the store may take those that are still queued from known instead of reading them.
	ReadAhead(ctx context.Context, mine Claim, n int, known []Claim) (Ahead, error)

	// WatchAhead reports what ReadAhead would return. For as long as that is [Ahead.All], it reports it
	// anew when claims have left it, or mine has. Otherwise it returns nil. Like the methods of a
	// [Notifier], it reports only states that the queue had, and fails if it may miss one.
	WatchAhead(ctx context.Context, mine Claim, n int, known []Claim, report func(Ahead)) error

	// AwaitDeparture blocks until one of ahead, which is not empty, has left the queue. It may also
	// return once mine has. The SDK grants nothing on this, and reads again.
	AwaitDeparture(ctx context.Context, mine Claim, ahead []Claim) error
}

// Ahead is what [CrowdWatcher.ReadAhead] has found in front of a claim.
type Ahead struct {
	// Gone says that the claim itself has left, and its owner is told of a loss. The rest is then unset.
	Gone bool
	// Claims are in token order. The receiver may keep them, and does not change them.
	Claims []Claim
	// All promises that no other claim is ahead. The SDK then applies the rule to Claims, so a wrong true
	// makes two holders. It must be true if there are far fewer than were asked for.
	All bool
	// Length is about how many claims the whole queue has.
	Length int
}

// AheadOf returns the part of claims that is ahead of mine, or Gone if they lack it. The claims are in token
// order, and all says that they begin at the front of the queue.
func AheadOf(mine *Claim, claims []Claim, all bool, length int) Ahead {
	place := slices.IndexFunc(claims, func(c Claim) bool { return c.Token == mine.Token && c.Ref() == mine.Ref() })
	if place < 0 {
		return Ahead{Gone: true}
	}
	return Ahead{Claims: claims[:place], All: all, Length: length}
}

// Without returns what is ahead of mine once the claims for which left is true have gone, and whether that is news.
func (a Ahead) Without(mine *Claim, left func(*Claim) bool) (_ Ahead, changed bool) {
	if left(mine) {
		return Ahead{Gone: true}, !a.Gone
	}
	stay := make([]Claim, 0, len(a.Claims))
	for i := range a.Claims {
		if !left(&a.Claims[i]) {
			stay = append(stay, a.Claims[i])
		}
	}
	changed, a.Claims = len(stay) < len(a.Claims), stay
	return a, changed
}
