package main

import (
	"context"
	"time"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk/store"
)

const setName = "order:set"

// addSet writes the members and the plan of a partition set, and makes the first claims its partitions.
func (l *load) addSet(ctx context.Context, partitions, members int) error {
	write := func(lease store.Lease, value string) (store.Claim, error) {
		c := store.Claim{
			Resource: store.Resource{Kind: store.KindPartitionSet, Name: setName}, Lease: lease.ID(), ID: store.ClaimID(l.lastID.Add(1)),
			Weight: 1, Limit: store.NoLimit, Since: time.Now(), Value: value,
		}
		placed, err := lease.Enqueue(ctx, c, store.EnqueueOptions{})
		c.Token = placed.Token
		return c, err
	}
	seats, refs := make([]partition.Member, members), map[int64]store.ClaimRef{}
	for i := range seats {
		c, err := write(l.leases[i%pods], partition.MemberValue(partitions))
		if err != nil {
			return err
		}
		seats[i], refs[c.Token] = partition.Member{Token: c.Token, Count: partitions}, c.Ref()
	}
	plan := partition.Plan{}.Next(seats)
	for number, owner := range plan.Owners() {
		l.claims[number] = store.Claim{Resource: partition.Resource(setName, number), Under: refs[owner]}
	}
	_, err := write(l.leases[0], plan.Value())
	return err
}
