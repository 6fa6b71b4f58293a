package core

import "github.com/coco/coco/sdk/store"

// verdict is what a picture of the queue says about one placed claim.
type verdict uint8

const (
	unknown  verdict = iota // The picture is older than the claim.
	absent                  // The claim has left the store.
	behind                  // The rule does not admit it yet.
	admitted                // The rule admits it.
)

// decide acts on a verdict, wherever that came from.
func (q *Queue) decide(cl *Claim, v verdict) {
	switch {
	case v == absent:
		q.lose(cl)
	case v == admitted:
		q.grant(cl)
	case v == behind && cl.state == Waiting && cl.options.NoWait:
		q.leave(cl)
	}
}

// grant is the one place where a claim comes to hold. Only a waiter can: a lost one has already begun
// to leave, and one whose write has not been answered is judged when it has.
func (q *Queue) grant(cl *Claim) {
	if cl.state == Waiting {
		q.setState(cl, Granted)
		q.emit(Effect{Action: Grant, Claim: cl})
	}
}

// lose is final. A claim that is being placed leaves once it is, so that its removal cannot overtake its write.
func (q *Queue) lose(cl *Claim) {
	if cl.lost || cl.state >= Leaving {
		return
	}
	cl.lost = true
	q.emit(Effect{Action: Lose, Claim: cl})
	if cl.state == Waiting || cl.state == Shown {
		q.leave(cl)
	}
}

// judgeByView reports false if the view is too old to say anything about the claim.
func (q *Queue) judgeByView(cl *Claim) bool {
	v := q.view.verdict(cl)
	q.decide(cl, v)
	return v != unknown
}

func (q *Queue) reset(read *store.Queue) {
	q.apply(store.Change{Reset: true, Joined: read.Claims, Horizon: read.Horizon})
}

// apply judges nobody until the whole change is in the view. Otherwise a waiter whose claim went in the
// same change as the holder's, as when their lease ended, would be granted on its way out.
func (q *Queue) apply(change store.Change) {
	left := q.view.Apply(change)
	if mine := q.glimpse.mine; mine != nil && mine.Token <= change.Horizon {
		q.glimpse = glimpse{} // The view reaches the front, and has that waiter now.
	}
	for i := range change.Joined {
		c := &change.Joined[i]
		if c.Unreadable {
			q.emit(Effect{Action: ReportUnreadable, Key: c.Key})
		} else if cl := q.local(c); cl != nil && cl.handedOff() {
			q.view.remove(c)
		}
	}
	for _, c := range left {
		if cl := q.local(c); cl != nil {
			q.decide(cl, absent)
		}
	}
	q.admit()
	if change.Reset {
		// A new view does not say who has left, so every placed claim is looked for in it.
		q.unseen = q.Claims()
	}
	q.unseen.dropWhile(q.judgeByView)
}

func (q *Queue) dropFromView(cl *Claim) {
	q.view.remove(&cl.Claim)
	q.admit()
}

// admit applies the rule to the view as far as it reaches.
func (q *Queue) admit() {
	for c := range q.view.admit {
		if cl := q.local(c); cl != nil {
			q.decide(cl, admitted)
		}
	}
}
