package store

import (
	"context"
	"time"
)

// RunLister is a [Store] that shows operators the runs that Once remembers, and lets them allow one
// again. It is optional: only cocotop needs it.
type RunLister interface {
	// ListRuns returns a page of about limit runs of this name, or of all names if name is empty. limit is
	// positive. The first call has an empty cursor, each later one has the last one's next, and an empty next
	// ends the list. Every run that is remembered throughout comes at least once, in no particular order.
	// A page may be empty though more follow.
	ListRuns(ctx context.Context, name, cursor string, limit int) (runs []Run, next string, err error)

	// ForgetRun removes the record of a run, readable or not, and reports whether it found one.
	ForgetRun(ctx context.Context, name, run string) (found bool, err error)
}

// Run is a success that Once remembers.
type Run struct {
	Name, Run string
	// Token is that of the claim which recorded it.
	Token int64
	// At is when it was recorded, and Expires roughly when it will be forgotten. Each is zero if unknown.
	At, Expires time.Time
	// Unreadable marks a record that the store could not decode. It has only a Name and a Run.
	Unreadable bool
}
