package rig

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Room checks exclusion from inside: it notices when more weight is in it than it should take.
type Room struct {
	Capacity int64
	inside   atomic.Int64
}

// Visit stays in the room for d, and returns an error if it was too full on entry.
func (r *Room) Visit(weight int64, d time.Duration) error {
	inside := r.inside.Add(weight)
	defer r.inside.Add(-weight)
	time.Sleep(d)
	if inside > r.Capacity {
		return fmt.Errorf("exclusion failed: a weight of %d is inside, and the limit is %d", inside, r.Capacity)
	}
	return nil
}
