package core

import "github.com/coco/coco/sdk/store"

// State is where a claim is in its life. It only ever rises.
type State uint8

const (
	// Placing means that the claim's write has not been answered.
	Placing State = iota
	// Shown is a latch's waiter, which is in the queue only for operators to see.
	Shown
	// Waiting means that the claim is behind others, as far as this client knows.
	Waiting
	// Granted means that the claim holds the resource, unless it has been lost since.
	Granted
	// Leaving means that its caller is done with it, and the store may still have it.
	Leaving
	// Gone means that the client has forgotten it.
	Gone
)

// Options say how a claim behaves. The zero value is safe for any primitive.
type Options struct {
	// NoWait makes the claim leave as soon as it is known to be behind others.
	NoWait bool
	// Follows says that the store writes the claim only if it has written one in another queue. So the claim may
	// never arrive though its own queue is empty, and it turns no attempt away until it is placed.
	Follows bool
	// HandOff lets this client's next waiter in as soon as the claim begins to leave, without waiting
	// for the store to remove it. Other clients see the claim until it is removed, and the successor's
	// behind it, so they stay out. It is safe only if nothing but the holder's own work depends on the
	// claim. That work has ended when the claim begins to leave: the holder has released it, or was told
	// of its loss a margin ago. A primitive that sends a write guarded by the claim calls Fence first.
	HandOff bool
}

// Claim is one of this client's claims. It has a Key and a Token once it is placed.
type Claim struct {
	store.Claim
	options Options
	state   State
	lost    bool
	// departing says that it is among its queue's departures.
	departing bool
}

// State says where the claim is in its life.
func (cl *Claim) State() State { return cl.state }

// handedOff reports whether this client may act as if the claim had already been removed.
func (cl *Claim) handedOff() bool { return cl.state == Leaving && cl.options.HandOff }
