package store

import (
	"context"
	"time"
)

// Reaper is a [Store] whose server can fall behind in ending expired leases, as etcd does when many
// expire together. It is optional. The SDK calls it for the leases of claims that keep it waiting,
// so that a dead client blocks others for little longer than its lease.
type Reaper interface {
	// Reap ends the lease if it has expired, and never before. Claims are some of the lease's, as the
	// store listed them. Once the lease has ended and they have all left their queues, it returns
	// ErrNoLease. Otherwise it returns how long it is pointless to call again.
	//
	// The lease is another client's. If it ended early, the caller would be granted a hold that
	// the other client still trusts.
	Reap(ctx context.Context, lease LeaseID, claims []Claim) (time.Duration, error)
}
