package leasing

import (
	"errors"
	"testing"
	"time"
)

// A test cannot move one clock without the other, so it moves the deadline by the wall clock instead.
func TestALeaseIsOverdueOnceTheWallClockHasPassedItsDeadline(t *testing.T) {
	w := NewWatchdog(nil, Terms{Length: 30 * time.Second, Interval: 10 * time.Second}, time.Now())
	if w.Overdue() {
		t.Fatal("a new lease is overdue")
	}
	w.wallDeadline = w.wallDeadline.Add(-time.Minute)
	if w.extend(time.Now()) || !w.Overdue() {
		t.Error("the lease is trusted after a minute's suspension")
	}
	if err := w.Run(t.Context(), nil, nil); !errors.Is(err, ErrOverdue) {
		t.Errorf("Run returned %v", err)
	}
}
