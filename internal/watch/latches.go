package watch

import (
	"fmt"

	"github.com/coco/coco/sdk/store"
)

func (s *step) putLatches() {
	for _, name := range s.update.Latches.Gone {
		r := store.Resource{Kind: store.KindLatch, Name: name}
		if q := s.queues[r]; q != nil && q.latch != nil {
			s.touch(r).latch = nil
			s.witness(Event{Type: LatchGone, Resource: r})
		}
	}
	for _, latch := range s.update.Latches.Put {
		q := s.touch(store.Resource{Kind: store.KindLatch, Name: latch.Name})
		e := Event{Resource: q.resource, Detail: fmt.Sprintf("%d of %d", latch.Count-latch.Remaining, latch.Count)}
		switch old := q.latch; {
		case old == nil || old.ID != latch.ID:
			e.Type = LatchCreated
		case latch.Failed && !old.Failed:
			e.Type, e.Detail = LatchFailed, latch.Cause
		case latch.Remaining == old.Remaining:
			continue
		case latch.Remaining == 0:
			e.Type = LatchOpened
		default:
			e.Type = LatchCounted
		}
		q.latch = &latch
		s.witness(e)
	}
}
