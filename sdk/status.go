package sdk

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Status is who holds a resource and who waits for it, each in queue order. It is for people:
// it may be out of date by the time it is read.
type Status struct {
	Holders, Waiters []Claimant
}

// Claimant is one holder or waiter.
type Claimant struct {
	// Name is the resource's, which tells the names of a multi-lock apart.
	Name string
	// Owner, Host, PID and Program are empty if its client has just gone.
	Owner, Host string
	PID         int
	Program     string
	Token       int64
	// Limit is the number of permits that it declared, and 0 for a reader.
	Weight, Limit int
	Note          string
	// Since is when it asked, by its own clock.
	Since time.Time
	// Unreadable marks a record that is no claim of this release, and that blocks the queue.
	Unreadable bool
}

func (k *call) status(r store.Resource) (Status, error) {
	read, err := k.readSettled(r)
	if err != nil {
		return Status{}, err
	}
	leases := map[store.LeaseID]struct{}{}
	for i := range read.Claims {
		leases[read.Claims[i].Lease] = struct{}{}
	}
	var owners map[store.LeaseID]store.Owner
	if len(leases) > 0 {
		if err := k.try("owners", func(ctx context.Context) (err error) {
			owners, err = k.client.store.Owners(ctx, slices.Collect(maps.Keys(leases)))
			return err
		}); err != nil {
			return Status{}, err
		}
	}
	all := make([]Claimant, len(read.Claims))
	for i, c := range read.Claims {
		owner := owners[c.Lease]
		all[i] = Claimant{
			Name: r.Name, Owner: owner.Name, Host: owner.Host, PID: owner.PID, Program: owner.Program,
			Token: c.Token, Weight: c.Weight, Limit: c.Limit, Note: c.Note, Since: c.Since, Unreadable: c.Unreadable,
		}
	}
	return Status{Holders: slices.Clip(all[:read.holders]), Waiters: all[read.holders:]}, nil
}

// readSettled reads a queue once this client's own departures from it have landed, so that a
// holder which was handed the lock locally does not find itself among the waiters.
func (k *call) readSettled(r store.Resource) (*reading, error) {
	c := k.client
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.useQueue(r)
	defer q.release()
	if q.lastLeaving != nil {
		q.lastLeaving.awaitSettled(time.Second, k.ctx.Done())
	}
	return k.readQueue(q)
}

// maxCachedOwners bounds the cache, which starts afresh when it is full.
const maxCachedOwners = 1024

// ownerCache spares repeated time-outs a read each. A lease's owner never changes.
type ownerCache struct {
	mu    sync.Mutex
	names map[store.LeaseID]string
}

// describeOwner makes one short attempt: a time-out is a time-out without the name, too.
func (k *call) describeOwner(id store.LeaseID) string {
	cache := &k.client.owners
	cache.mu.Lock()
	name, known := cache.names[id]
	cache.mu.Unlock()
	if known {
		return name
	}
	ctx, cancel := context.WithTimeout(k.ctx, min(time.Second, k.timeLeft()))
	defer cancel()
	owners, _ := k.client.store.Owners(ctx, []store.LeaseID{id})
	owner, known := owners[id]
	if !known {
		return "lease " + id.String()
	}
	name = fmt.Sprintf("%q (pid %d of %q)", owner.Name, owner.PID, owner.Program)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.names == nil || len(cache.names) >= maxCachedOwners {
		cache.names = map[store.LeaseID]string{}
	}
	cache.names[id] = name
	return name
}
