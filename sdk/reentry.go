package sdk

import (
	"container/list"
	"errors"
	"fmt"
)

// gate makes a write hold a read-write lock for those who re-enter it, so that goroutines which
// share its context exclude each other just as they would without it. Everything in this file
// needs client.mu.
type gate struct {
	writer  bool
	readers int
	// waiting holds *entrant, oldest first, but with those who are under a reader at the front:
	// they are part of work that is already inside.
	waiting list.List
}

type entrant struct {
	hold *Hold
	call *call
	// ownReaders counts the read holds inside the gate that it is nested in.
	ownReaders int
	entered    bool
}

// gateBelow returns the gate for those who re-enter h. It is nil under a read hold alone.
func (h *Hold) gateBelow() (g *gate, ownReaders int) {
	for ; h.read; h = h.parent {
		if h.parent == nil {
			return nil, 0
		}
		ownReaders++
	}
	if h.gate == nil {
		h.gate = &gate{}
	}
	return h.gate, ownReaders
}

// reenter returns errAgain if the parent was released meanwhile.
func (k *call) reenter(parent *Hold, read bool, caller goroutineID) (*Hold, error) {
	h := &Hold{client: k.client, claim: parent.claim, parent: parent, owner: caller, read: read, base: k.ctx}
	g, ownReaders := parent.gateBelow()
	if g == nil {
		if !read {
			return nil, ErrUpgrade
		}
		h.joinNest()
		return h, nil
	}

	e := &entrant{hold: h, call: k, ownReaders: ownReaders}
	var place *list.Element
	if ownReaders == 0 {
		place = g.waiting.PushBack(e)
	} else {
		if !read && g.wouldDeadlock(parent) {
			return nil, fmt.Errorf("%w while another reader of the nest waits to do the same", ErrUpgrade)
		}
		place = g.waiting.PushFront(e)
	}
	g.admit()
	k.behind = !e.entered
	err := k.block(k.waitEnd, func() bool { return e.entered || parent.released || parent.claim.loss != nil })
	if e.entered {
		// The hold is in the nest now, and may be all that keeps the claim: it needs a Release.
		return h, nil
	}
	g.waiting.Remove(place)
	g.admit()
	switch {
	case !parent.released && parent.claim.loss != nil:
		return nil, parent.claim.loss
	case errors.Is(err, errWaitOver):
		return nil, fmt.Errorf("%w: the call waited behind another that re-entered the hold in its own context: "+
			"calls under sdk.ShareHolds take turns, and a nested call needs the newest hold's context", ErrTimeout)
	case err != nil:
		return nil, err
	}
	return nil, errAgain
}

// wouldDeadlock reports whether a writer under another read hold waits, for this one to leave.
func (g *gate) wouldDeadlock(reader *Hold) bool {
	for place := g.waiting.Front(); place != nil; place = place.Next() {
		e := place.Value.(*entrant)
		if e.ownReaders == 0 {
			break
		}
		if !e.hold.read && !e.hold.parent.within(reader) && !reader.within(e.hold.parent) {
			return true
		}
	}
	return false
}

func (h *Hold) within(outer *Hold) bool {
	for h != nil && h != outer {
		h = h.parent
	}
	return h != nil
}

func (g *gate) admit() {
	blocked := false
	for place := g.waiting.Front(); place != nil && !g.writer; {
		e, next := place.Value.(*entrant), place.Next()
		h := e.hold
		switch {
		case blocked && e.ownReaders == 0:
			return
		case h.parent.endedBy != nil:
			// It has been woken, and is on its way out.
		case h.read || g.readers == e.ownReaders:
			g.waiting.Remove(place)
			g.change(h, 1)
			h.joinNest()
			e.entered = true
			e.call.wake()
		default:
			blocked = true
		}
		place = next
	}
}

func (g *gate) change(h *Hold, by int) {
	if h.read {
		g.readers += by
	} else {
		g.writer = by > 0
	}
}

func (h *Hold) joinNest() {
	cl := h.claim
	if cl.nested == nil {
		cl.nested = map[*Hold]struct{}{}
	}
	cl.nested[h] = struct{}{}
	h.parent.children++
}

// leaveNest runs when h is released, and reports whether the whole nest is. A hold keeps its
// place inside its gate until all the holds under it are released too.
func (h *Hold) leaveNest() bool {
	for h.released && h.children == 0 {
		if h.parent == nil {
			return true
		}
		delete(h.claim.nested, h)
		h.parent.children--
		if g, _ := h.parent.gateBelow(); g != nil {
			g.change(h, -1)
			g.admit()
		}
		h = h.parent
	}
	return false
}

// wakeChildren wakes those who wait to re-enter h, which has ended.
func (h *Hold) wakeChildren() {
	owner := h
	for owner.read && owner.parent != nil {
		owner = owner.parent
	}
	if owner.gate == nil {
		return
	}
	for place := owner.gate.waiting.Front(); place != nil; place = place.Next() {
		e := place.Value.(*entrant)
		if h != owner && e.ownReaders == 0 {
			return
		}
		if e.hold.parent == h {
			e.call.wake()
		}
	}
}
