package etcdstore

import (
	"context"
	"time"
)

// Sweep is what a client does in the background when its time has come.
func (s *Store) Sweep(ctx context.Context) error { return s.sweep(ctx) }

// PassSweepDelay makes it seem that the longest delay before a sweep has passed.
func (s *Store) PassSweepDelay() {
	s.sweeps.mu.Lock()
	defer s.sweeps.mu.Unlock()
	s.sweeps.next = s.sweeps.next.Add(-2*sweepDelay - time.Second)
}
