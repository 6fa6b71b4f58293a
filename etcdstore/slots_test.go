package etcdstore

import (
	"testing"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

const testKeys = schema.Layout(DefaultPrefix + schema.RootMark)

func unconnectedLease() *lease {
	return (&Store{etcd: conn.New(nil, testKeys)}).newLease(1, 2, 0)
}

func putOf(l *lease, id store.ClaimID) *write {
	w := &write{claim: store.Claim{Resource: store.Resource{Kind: store.KindLock, Name: "job"}, ID: id}, done: make(chan struct{})}
	w.slot = l.slots.of(testKeys, &w.claim)
	w.key, w.earlier, w.slot.unsettled = w.slot.key, w.slot.unsettled, w
	return w
}

// Each would otherwise be told that it is the first.
func TestPutsInOneQueueAreOrderedEvenFromDifferentPools(t *testing.T) {
	l := unconnectedLease()
	putOf(l, 1)
	outlived := putOf(l, 2)
	l.slots.release(1)
	l.slots.release(2)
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
	refused, retry := putOf(l, 1), putOf(l, 1)
	l.landedOnLocked(l.carriers.first, refused)
	if own := l.slots.byClaim[1]; own == nil || own.unsettled != retry {
		t.Fatalf("the retry has lost its slot: %+v", own)
	}
	l.landedOnLocked(l.carriers.first, retry)
	if len(l.slots.byClaim) != 0 {
		t.Error("the slot is still in use after the last refusal")
	}
}

func TestARetiredKeyIsNeverHandedOutAgain(t *testing.T) {
	for name, poolSurvives := range map[string]bool{"in its pool": true, "in a new pool": false} {
		l := unconnectedLease()
		w := putOf(l, 1)
		w.placement.Token = schema.TokenAt(7, 0)
		l.landedOnLocked(l.carriers.first, w)
		if poolSurvives {
			putOf(l, 2)
		}
		if l.slots.retire(1, w.key, 6) || !l.slots.retire(1, w.key, 7) {
			t.Errorf("%s: only the claim's own revision may retire its key", name)
		}
		l.slots.release(1)
		if putOf(l, 3).key == w.key {
			t.Errorf("%s: the key was reused", name)
		}
	}
}
