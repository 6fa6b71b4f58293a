package core_test

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// require records the first rule that is broken. Its details are names, so that formatting them costs
// nothing while the rule holds.
func (w *world) require(holds bool, rule, format string, names ...string) {
	if holds || w.violation != "" {
		return
	}
	details := make([]any, len(names))
	for i, name := range names {
		details[i] = name
	}
	w.violation = rule + ": " + fmt.Sprintf(format, details...)
	w.say("BROKEN", w.violation)
}

// handedOff reports whether the claim's own client may act as if it had left the store.
func (cl *claim) handedOff() bool { return cl.leaving && cl.handOff && !cl.fenced }

// checkExclusion requires the rule to admit everyone who is inside. A holder is inside until it is told
// or releases, and after that for as long as the store has its claim, unless it has been handed off.
func (w *world) checkExclusion() {
	var inside []store.Claim
	for _, cl := range w.claims {
		working := !cl.lost && !cl.leaving
		if cl.granted && !cl.deleted && (working || !cl.handedOff() && w.store.has(&cl.Claim.Claim)) {
			inside = append(inside, cl.Claim.Claim)
		}
	}
	slices.SortFunc(inside, func(a, b store.Claim) int { return cmp.Compare(a.Token, b.Token) })
	if n := store.Admitted(inside); n < len(inside) {
		w.require(false, "exclusion", "%s is inside with %s", w.owner(&inside[n]).name, w.owner(&inside[0]).name)
	}
}

// admitted applies the rule to the store's own queue, less the claims that cl's client has handed off.
func (w *world) admitted(cl *claim) bool {
	var line []store.Claim
	for _, c := range w.store.claims {
		other := w.owner(&c)
		if handedOff := other.client == cl.client && other.Token == c.Token && other.handedOff(); c.Token <= cl.Token && !handedOff {
			line = append(line, c)
		}
	}
	return w.store.has(&cl.Claim.Claim) && store.Admitted(line) == len(line)
}

func (w *world) checkGrant(cl *claim) {
	w.require(!cl.granted && !cl.lost && !cl.leaving, "effects", "%s was granted though it was no waiter", cl.name)
	w.require(cl.deleted || w.admitted(cl), "order", "%s was granted before its turn", cl.name)
}

func (w *world) checkLoss(cl *claim) {
	w.require(cl.mayLose || !w.store.has(&cl.Claim.Claim), "loss", "%s was lost though the store has it", cl.name)
}

// checkChange requires that no claim is granted by the very change that takes it away.
func (w *world) checkChange(effects []core.Effect) {
	for _, e := range effects {
		if e.Action == core.Lose {
			granted := slices.Contains(effects, core.Effect{Action: core.Grant, Claim: e.Claim})
			w.require(!granted, "loss", "%s was granted on its way out", w.owner(&e.Claim.Claim).name)
		}
	}
}

// checkSettle requires that a Release which returns is seen by everyone, and so are the client's earlier ones.
func (w *world) checkSettle(cl *claim) {
	w.require(!cl.settled, "effects", "%s settled twice", cl.name)
	departures := cl.client.departures
	for _, earlier := range departures[:slices.Index(departures, cl)+1] {
		w.require(earlier.abandoned || !w.store.has(&earlier.Claim.Claim), "release", "%s settled while the store has %s", cl.name, earlier.name)
	}
}

// checkProgress requires that each waiter has a plan and a timer, and that none whose turn has come is
// still waiting once all messages have been delivered. Only a watch that has stalled may need the timer.
func (w *world) checkProgress() {
	quiet := !slices.ContainsFunc(w.messages, (*message).deliverable)
	for _, cl := range w.claims {
		if c := cl.client; cl.State() == core.Waiting {
			w.require(c.plan != nil && c.plan.Mode != core.Idle && c.ticking, "progress", "%s waits with no plan or no timer", cl.name)
			stalled := slices.ContainsFunc(w.messages, func(m *message) bool { return m.stalled && m.plan == c.plan })
			w.require(!quiet || stalled || !w.admitted(cl), "progress", "%s has not heard of its turn", cl.name)
		}
	}
}
