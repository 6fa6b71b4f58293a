package core

import "github.com/coco/coco/sdk/store"

// An attempt with no wait writes a claim only if that looks likely to be admitted. Otherwise two such
// attempts could each be turned away by the other's claim, and a free resource would go to neither.
// An attempt that writes and then finds itself behind leaves and reads the queue, and only a reading
// makes it fail. So whatever turned it away either holds the resource or will look again.

// LooksFree reports whether an attempt with no wait may write c without reading the queue first.
func (q *Queue) LooksFree(c *store.Claim) bool {
	if c.Exclusive() {
		return q.Unused() // The store writes it only into an empty queue, and there is no sign of anyone.
	}
	return q.plan.synced && q.view.hasRoom(c)
}

// HasRoom reports whether an attempt with no wait may write c, given a reading that it has just made.
func (q *Queue) HasRoom(r *Reading, c *store.Claim) bool {
	return r.HasRoom(c) && (!c.Exclusive() || q.placing == 0)
}

// TurnedAway reports that an attempt with no wait has found no room.
func (q *Queue) TurnedAway() []Effect {
	q.noteContention()
	return q.finish()
}
