package core_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"
	"weak"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// longLine is one client's queue on a store whose queue is too long to be peeked at. Two other
// clients are at its front, which makes a crowd.
type longLine struct {
	*core.Queue
	stored []store.Claim
	plan   *core.Plan
}

func newLongLine() *longLine {
	l := &longLine{Queue: core.New(core.Config{Notifies: true, Crowd: 2})}
	l.write(2)
	l.write(3)
	return l
}

func (l *longLine) write(lease store.LeaseID) store.Claim {
	n := len(l.stored) + 1
	l.stored = append(l.stored, store.Claim{
		Resource: store.Resource{Kind: store.KindLock, Name: "job"}, Lease: lease, ID: store.ClaimID(n),
		Key: strconv.Itoa(n), Token: int64(n), Weight: 1, Limit: 1,
	})
	return l.stored[n-1]
}

func (l *longLine) run(effects []core.Effect) {
	for _, e := range effects {
		if e.Action == core.Follow {
			l.plan = e.Plan
		}
	}
}

func (l *longLine) join() *core.Claim {
	c := l.write(1)
	placed := store.Placement{Key: c.Key, Token: c.Token}
	c.Key, c.Token = "", 0
	cl, _ := l.Add(c, core.Options{HandOff: true})
	l.run(l.Placed(cl, placed))
	return cl
}

// look shows the client the queue, after which it waits for its turn. It does not see later claims.
func (l *longLine) look() {
	l.run(l.Changed(l.plan, store.Change{Reset: true, Joined: l.stored, Horizon: int64(len(l.stored))}))
}

func (l *longLine) leave(cl *core.Claim) {
	l.run(l.Leave(cl))
	l.run(l.Removed(cl))
}

const manyWaiters = 100_000

// inLinearTime runs a step for each waiter. Together the steps take well under a second, and many
// minutes if each of them goes through the whole queue.
func inLinearTime(t *testing.T, waiters []*core.Claim, step func(*core.Claim)) {
	t.Helper()
	start := time.Now()
	for i, cl := range waiters {
		if step(cl); time.Since(start) > time.Minute {
			t.Fatalf("only %d of %d steps were made in a minute", i, len(waiters))
		}
	}
}

func TestATurnCostsTheSameHoweverManyWaitersAreUnseen(t *testing.T) {
	l := newLongLine()
	var seen []*core.Claim
	for range manyWaiters {
		l.write(2)
		seen = append(seen, l.join())
	}
	l.look()
	for range manyWaiters {
		l.join()
	}
	inLinearTime(t, seen, func(cl *core.Claim) {
		if l.run(l.Turn(l.plan, true)); cl.State() != core.Granted {
			t.Fatalf("the waiter with the token %d was not granted in its turn", cl.Token)
		}
		l.leave(cl)
	})
}

func TestWaitersThatGaveUpUnseenDoNotPileUp(t *testing.T) {
	l := newLongLine()
	l.join()
	l.look()
	var left []weak.Pointer[core.Claim]
	for range 1000 {
		cl := l.join()
		l.leave(cl)
		left = append(left, weak.Make(cl))
	}
	runtime.GC()
	kept := 0
	for _, cl := range left {
		if cl.Value() != nil {
			kept++
		}
	}
	if runtime.KeepAlive(l); kept > 10 {
		t.Errorf("the queue keeps %d of the %d claims that have gone", kept, len(left))
	}
}

func TestGivingUpCostsTheSameHoweverManyOthersAreAhead(t *testing.T) {
	l := newLongLine()
	for range manyWaiters {
		l.write(2)
	}
	var waiters []*core.Claim
	for range manyWaiters {
		waiters = append(waiters, l.join())
	}
	l.look()
	inLinearTime(t, waiters, func(cl *core.Claim) {
		if l.plan.Mine != cl {
			t.Fatalf("the plan is not for the first waiter, which has the token %d", cl.Token)
		}
		l.leave(cl)
	})
}
