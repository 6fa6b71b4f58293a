package etcdstore

import (
	"slices"
	"sync"
	"testing"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

const testKeys = schema.Layout(DefaultPrefix + schema.RootMark)

func unconnectedLease() *lease {
	return (&Store{etcd: conn.New(nil, testKeys)}).newLease(1, 2, 0, nil)
}

func putOf(l *lease, id store.ClaimID) *write {
	w := &write{outcome: newOutcome(), claim: &store.Claim{Resource: store.Resource{Kind: store.KindLock, Name: "job"}, ID: id}}
	w.slot = l.slots.take(testKeys, w.claim, &w.outcome)
	w.key = l.slots.markSent(w.slot)
	return w
}

// placeOn plays etcd's reply that w has placed its claim at revision 7.
func placeOn(l *lease, w *write, on *carrier) (acknowledged bool) {
	w.placement = store.Placement{Key: w.key, Token: schema.TokenAt(7, 0)}
	return l.committer.acknowledge(w, on)
}

// Each would otherwise be told that it is the first.
func TestPutsInOneQueueAreOrderedEvenFromDifferentPools(t *testing.T) {
	l := unconnectedLease()
	putOf(l, 1)
	outlived := putOf(l, 2)
	l.slots.forget(1, 0)
	l.slots.forget(2, 0)
	fresh := putOf(l, 3)

	b := newClaimTxn(2)
	if !b.add(outlived) || !b.add(fresh) {
		t.Fatal("the batch refused a put")
	}
	if len(b.order) != 1 || outlived.position != 0 || fresh.position != 1 {
		t.Errorf("got %d queues and the positions %d and %d", len(b.order), outlived.position, fresh.position)
	}
}

func TestASlowRefusalLeavesTheSlotToTheRetry(t *testing.T) {
	l := unconnectedLease()
	refused, again := putOf(l, 1), putOf(l, 1)
	l.committer.acknowledge(refused, l.carriers.first)
	if _, own := l.slots.find(1); !slices.Contains(own.puts, &again.outcome) {
		t.Fatalf("the retry has lost its slot: %+v", own)
	}
	l.committer.acknowledge(again, l.carriers.first)
	if len(l.slots.byClaim) != 0 {
		t.Error("the slot is still in use after the last refusal")
	}
}

func TestAKeyWhoseReuseWasPreventedIsNeverHandedOutAgain(t *testing.T) {
	for name, poolSurvives := range map[string]bool{"in its pool": true, "in a new pool": false} {
		l := unconnectedLease()
		w := putOf(l, 1)
		placeOn(l, w, l.carriers.first)
		if poolSurvives {
			putOf(l, 2)
		}
		if l.slots.preventReuse(1, w.key, 6) || !l.slots.preventReuse(1, w.key, 7) {
			t.Errorf("%s: only the claim's own revision may keep its key from reuse", name)
		}
		l.slots.forget(1, 0)
		if putOf(l, 3).key == w.key {
			t.Errorf("%s: the key was reused", name)
		}
	}
}

// slots and carriers have a mutex each, so this rests on the order in which a move uses them.
func TestAMoveListsEveryClaimThatWasAcknowledgedOnTheOldCarrier(t *testing.T) {
	for range 200 {
		l := unconnectedLease()
		old := l.carriers.first
		puts, acknowledged := make([]*write, 8), make([]bool, 8)
		var replies sync.WaitGroup
		for i := range puts {
			puts[i] = putOf(l, store.ClaimID(i+1))
			replies.Go(func() { acknowledged[i] = placeOn(l, puts[i], old) })
		}
		l.carriers.replace(newFirstCarrier(3, 1))
		listed := l.slots.stranded()
		replies.Wait()
		for i, w := range puts {
			if acknowledged[i] != slices.Contains(listed, w.key) {
				t.Fatalf("%s: acknowledged is %t, and the move listed %q", w.key, acknowledged[i], listed)
			}
		}
		if placeOn(l, putOf(l, 9), old) {
			t.Fatal("a claim was acknowledged on a retired carrier")
		}
	}
}

func TestAClaimAndTheRetirementOfItsIdleCarrierExcludeEachOther(t *testing.T) {
	for _, claimFirst := range []bool{true, false} {
		l := unconnectedLease()
		l.tasks.stop() // There is no etcd in which to revoke the carrier.
		extra := &carrier{id: 3}
		l.carriers.extra = []*carrier{extra}
		if !claimFirst {
			l.carriers.retireIdle()
		}
		acknowledged := placeOn(l, putOf(l, 1), extra)
		l.carriers.retireIdle()
		if retired := extra.retired.Load(); acknowledged != claimFirst || retired == claimFirst {
			t.Errorf("with claimFirst %t, acknowledged is %t and retired is %t", claimFirst, acknowledged, retired)
		}
	}
}
