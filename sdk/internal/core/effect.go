package core

// Effect is something that the caller must do after an event, and before the next, which reuses the slice.
type Effect struct {
	Action Action
	// Claim is set for Grant, Lose, Remove and Settle.
	Claim *Claim
	// Plan is set for Follow.
	Plan *Plan
	// Key is set for ReportUnreadable.
	Key string
}

// Action is the kind of an [Effect].
type Action uint8

const (
	// Grant tells the claim's caller that it holds the resource.
	Grant Action = iota
	// Lose tells the claim's caller that the claim can no longer be relied on.
	Lose
	// Remove takes the claim out of the store. The caller answers with [Queue.Removed], or with
	// [Queue.Forget] if it gives up.
	Remove
	// Settle is a claim's last effect. The claim has gone, and so has every claim that began to leave
	// before it, so a Release that waits for it may return.
	Settle
	// Follow ends the earlier plan and starts this one.
	Follow
	// ScheduleTick asks for one call of [Queue.Tick], in no more than [Linger].
	ScheduleTick
	// ReportUnreadable tells operators of a record that blocks the queue.
	ReportUnreadable
)

func (q *Queue) emit(e Effect) { q.effects = append(q.effects, e) }

// finish ends every event. It brings the plan in line with the new state, so that no event can
// leave a waiter without a way to hear of its turn. Only Add and Fence do without it: they have no
// effects, and make or end no waiter.
func (q *Queue) finish() []Effect {
	q.replan()
	effects := q.effects
	q.effects = q.effects[:0]
	return effects
}
