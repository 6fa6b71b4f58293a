package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coco/coco/sdk/store"
)

// verdictPatience is how long an attempt with no wait relies on the watch to judge its claim
// before it reads the queue itself.
const verdictPatience = 100 * time.Millisecond

// errAgain makes an acquisition start over with a new claim.
var errAgain = errors.New("queue again")

// acquisition takes one call through one queue. Its methods need client.mu, and give it up
// whenever they wait or talk to the store.
type acquisition struct {
	*call
	queue    *queue
	settings *settings
	// wanted is the claim to make, less what the lease and the store give it.
	wanted store.Claim
	noWait bool
}

// run returns a claim that is held. After an error, any claim it made is on its way out.
func (a *acquisition) run() (*claim, error) {
	q := a.queue
	q.shared = q.shared || !a.wanted.Exclusive()
	q.settings = a.settings
	a.wanted.Since = time.Now()
	for first := true; ; first = false {
		if a.noWait {
			if err := a.checkRoom(first); err != nil {
				return nil, err
			}
		}
		cl, err := a.newClaim()
		if err != nil {
			return nil, err
		}
		if err = a.place(cl); err == nil {
			err = a.await(cl)
		}
		if err == nil {
			cl.take(a.settings.holdLimit())
			return cl, nil
		}
		cl.withdraw()
		if !errors.Is(err, errAgain) {
			return nil, err
		}
	}
}

// checkRoom keeps an attempt with no wait from writing a claim that would only turn others away.
// Such an attempt fails nowhere else: one that loses a race withdraws and comes back here. So
// whatever turned an attempt away either holds or will look again, and someone wins.
func (a *acquisition) checkRoom(first bool) error {
	q := a.queue
	exclusive := a.wanted.Exclusive()
	if first && exclusive && q.cooling == nil && q.claims == nil {
		return nil // The write is conditional, and there is no sign that it will fail.
	}
	if first && !exclusive && q.synced && q.view.hasRoom(&a.wanted) {
		return nil
	}
	read, err := a.readReaped(q, &a.wanted)
	if err != nil {
		return err
	}
	if read.hasRoom(&a.wanted) && (!exclusive || q.placing == 0) {
		return nil
	}
	q.contended()
	return a.busy(read)
}

func (a *acquisition) newClaim() (*claim, error) {
	l, err := a.leaseFor(a.client.sharedTerms(a.settings))
	if err != nil {
		return nil, err
	}
	l.lastID++
	l.lastUsed = a.wanted.Since
	cl := &claim{Claim: a.wanted, lease: l, queue: a.queue, caller: a.call}
	cl.Lease, cl.ID = l.remote.ID(), l.lastID
	// Observers of an election read the store, so a term begins only when the store shows it.
	cl.fenced = cl.Resource.Kind == store.KindElection
	l.claims[cl.ID] = cl
	a.queue.link(cl)
	return cl, nil
}

func (a *acquisition) place(cl *claim) error {
	c, q := a.client, a.queue
	passive := cl.Resource.Kind == store.KindLatch
	opts := store.EnqueueOptions{
		IfEmpty: a.noWait && cl.Exclusive(),
		Peek:    !passive && !q.mirroring && (q.shared || !a.noWait && q.crowded()),
	}
	var placed store.Placement
	var sent, doubtful bool
	c.mu.Unlock()
	err := a.try(opEnqueue, func(ctx context.Context) (err error) {
		if cl.lease.active.Err() != nil {
			return store.ErrNoLease
		}
		placed, err = cl.lease.remote.Enqueue(ctx, cl.Claim, opts)
		sent, doubtful = true, doubtful || !answered(err)
		return err
	})
	c.mu.Lock()
	if doubtful {
		cl.lease.suspects.add(cl.Resource, lateWriteLife)
	} else if !sent {
		cl.forget()
	}

	switch {
	case errors.Is(err, store.ErrNoLease):
		cl.lease.lose(lossRevoked)
		return errAgain
	case err != nil:
		return err
	case cl.state == gone:
		return errAgain // Its lease was closed meanwhile.
	case placed.Token == 0:
		cl.forget()
		return errAgain
	}
	cl.Key, cl.Token = placed.Key, placed.Token
	switch {
	case passive:
		cl.setState(shown)
	case placed.First:
		cl.setState(admitted)
	default:
		a.join(cl, placed.Queue)
	}
	return nil
}

// join makes a waiter of a claim that may have others ahead of it.
func (a *acquisition) join(cl *claim, peeked *store.Queue) {
	q := a.queue
	cl.setState(waiting)
	if peeked != nil {
		read := newReading(*peeked)
		if read.judge(cl); cl.state != waiting || a.noWait {
			return
		}
	}
	q.contended()
	if !q.judge(cl) {
		q.unseen = append(q.unseen, cl)
	}
	if peeked != nil {
		q.offer(peeked)
	}
	if cl.state == waiting {
		q.follow(cl)
	}
}

// await returns nil with the claim admitted and not lost.
func (a *acquisition) await(cl *claim) error {
	until := a.waitEnd
	if a.noWait && cl.state == waiting {
		until = time.Now().Add(verdictPatience)
	}
	a.behind = a.behind || cl.state == waiting
	err := a.block(until, func() bool { return cl.state == admitted || cl.loss != nil || a.noWait && cl.judged })
	var last *reading
	if errors.Is(err, errWaitOver) {
		// The watch may be silent because the store is, and that is not a time-out.
		if last, err = a.readReaped(a.queue, &cl.Claim); err == nil {
			last.judge(cl)
			err = a.stopped()
		}
	}
	switch loss := cl.lost(); {
	case err != nil:
		return err
	case loss != nil:
		return a.afterLoss(cl)
	case cl.state == admitted:
		return nil
	}
	if err := a.withdrawAndWait(cl); err != nil {
		return err
	}
	if a.noWait {
		return errAgain
	}
	return a.busy(last)
}

// afterLoss has a waiter queue again, unless an operator sent it away.
func (a *acquisition) afterLoss(cl *claim) error {
	loss := cl.loss
	if loss.Reason == LossRemoved {
		// The removal's answer tells a forced eviction from any other disappearance.
		if err := a.withdrawAndWait(cl); err != nil {
			return err
		}
		loss = cl.departure.loss
	}
	if loss != nil && loss.Reason == LossEvicted {
		return loss
	}
	return errAgain
}

func (a *acquisition) withdrawAndWait(cl *claim) error {
	cl.withdraw()
	cl.awaitSettled(min(a.timeLeft(), callGrace), a.ctx.Done())
	return a.stopped()
}

// busy is the time-out error for a queue in this state.
func (a *acquisition) busy(read *reading) error {
	if len(read.Claims) == 0 {
		return fmt.Errorf("%w: another attempt came first", ErrTimeout)
	}
	holder := &read.Claims[0]
	for i := range min(read.holders+1, len(read.Claims)) {
		if c := &read.Claims[i]; c.Unreadable {
			return fmt.Errorf("%w: %w, at key %q", ErrTimeout, ErrUnreadable, c.Key)
		}
	}
	a.client.mu.Unlock()
	defer a.client.mu.Lock()
	who := a.describeOwner(holder.Lease)
	if holder.Note != "" {
		who += fmt.Sprintf(" with note %q", holder.Note)
	}
	if read.holders > 1 {
		who += fmt.Sprintf(" and %d more", read.holders-1)
	}
	return fmt.Errorf("%w: held by %s", ErrTimeout, who)
}
