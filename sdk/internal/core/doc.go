// Package core decides what one client does about one resource's queue: which of its claims hold,
// which are lost, and how it follows the queue while it waits.
//
// It is a pure state machine, with no mutex, clock, goroutine or I/O. The caller reports each event
// by calling a method of [Queue], and carries out the [Effect] values that come back, in order.
//
//	Event                          Comes from
//	Add, Fence, Leave, TurnedAway  a user's call
//	Placed, Read, Removed, Forget  the store's answer to a write or a read, or the lack of one
//	Changed, Turn, Reread, Broke   following the queue as the latest [Plan] says
//	ReadAhead                      the same, for only the claims just ahead of a waiter
//	Lose                           a lease that ended, an eviction or an audit
//	Tick                           a timer that the core asked for
//
// Answers may come late and in any order. That is safe because claims join a queue only at the back:
// whatever is ahead of a claim today was also ahead of it in every older picture that has the claim.
// So an old picture can be too cautious about a claim that is in it, and never too bold. It says
// nothing about a claim that is newer than its horizon.
//
// Every grant is made by the function grant, in verdict.go.
package core
