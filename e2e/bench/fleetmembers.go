package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// fleet is the members of one set of partitions, each with a client and a connection of its own.
type fleet struct {
	*scene
	link *relay
	// members should be sharing the partitions. They are in joining order.
	members []*fleetMember
	start   rebalance

	mu         sync.Mutex
	partitions []partitionState
	since      rebalance
	lastStart  time.Time
	err        error
}

type fleetMember struct {
	*sdk.Client
	name string
	// share is how many partitions it works on. It is guarded by fleet.mu.
	share int
}

type partitionState struct {
	owner   *fleetMember
	stopped time.Time
}

// rebalance is what followed a change of members. Gap is the longest that a partition went without work.
type rebalance struct {
	moves     int
	took, gap time.Duration
}

func (r rebalance) String() string {
	return fmt.Sprintf("%d moves in %s s, longest gap %s ms", r.moves, figure(r.took.Seconds()), figure(r.gap.Seconds()*1000))
}

func startFleet(ctx context.Context, s *scene, partitions, members int) (f *fleet, err error) {
	f = &fleet{scene: s, partitions: make([]partitionState, partitions)}
	if f.link, err = startRelay(s.address(), fleetRoundTrip, &s.done); err != nil {
		return nil, err
	}
	for range members {
		if _, err := f.connect(f.link); err != nil {
			return nil, err
		}
	}
	if f.start, err = f.settle(ctx, func() {
		for _, m := range f.members {
			f.run(ctx, m)
		}
	}); err != nil {
		return nil, err
	}
	return f, f.sortMembers(ctx)
}

// sortMembers finds out in which order the members joined.
func (f *fleet) sortMembers(ctx context.Context) error {
	st, err := f.openStore(f.address(), &f.done)
	if err != nil {
		return err
	}
	q, err := st.Queue(ctx, store.Resource{Kind: store.KindPartitionSet, Name: "fleet"})
	rank := func(m *fleetMember) int {
		return slices.IndexFunc(q.Claims, func(c store.Claim) bool { return c.Note == m.name })
	}
	slices.SortFunc(f.members, func(a, b *fleetMember) int { return rank(a) - rank(b) })
	return err
}

func (f *fleet) connect(link *relay, opts ...sdk.Option) (*fleetMember, error) {
	client, err := f.clientAt(link.address, opts...)
	m := &fleetMember{Client: client, name: freshName("member")}
	f.members = append(f.members, m)
	return m, err
}

// run makes m a member until its client shuts down or ctx ends.
func (f *fleet) run(ctx context.Context, m *fleetMember) {
	go func() {
		err := m.Partitions("fleet", len(f.partitions), sdk.WithNote(m.name)).Run(ctx, func(ctx context.Context, partition int) error {
			f.setOwner(partition, nil, m)
			<-ctx.Done()
			f.setOwner(partition, m, nil)
			return nil
		})
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = cmp.Or(f.err, err)
	}()
}

func (f *fleet) setOwner(partition int, from, to *fleetMember) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, now := &f.partitions[partition], time.Now()
	if p.owner != from {
		f.err = errOverlap
	}
	if p.owner = to; to == nil {
		from.share--
		p.stopped = now
		return
	}
	to.share++
	f.since.moves++
	if f.lastStart = now; !p.stopped.IsZero() {
		f.since.gap = max(f.since.gap, now.Sub(p.stopped))
	}
}

func (f *fleet) shareOf(m *fleetMember) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return m.share
}

// settle makes a change, and waits until the members work on all partitions, in shares that differ by one at most.
func (f *fleet) settle(ctx context.Context, change func()) (r rebalance, err error) {
	began := time.Now()
	change()
	err = poll(ctx, func() (bool, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		total, least := 0, len(f.partitions)/len(f.members)
		for _, m := range f.members {
			if total += m.share; m.share < least || m.share > least+1 {
				return false, f.err
			}
		}
		if total < len(f.partitions) {
			return false, f.err
		}
		r, f.since = f.since, rebalance{}
		r.took = f.lastStart.Sub(began)
		return true, f.err
	})
	return r, err
}

func (f *fleet) join(ctx context.Context, link *relay, opts ...sdk.Option) (rebalance, error) {
	m, err := f.connect(link, opts...)
	if err != nil {
		return rebalance{}, err
	}
	return f.settle(ctx, func() { f.run(ctx, m) })
}

func (f *fleet) exit(ctx context.Context, rank int) (rebalance, error) {
	var shutdown error
	r, err := f.settle(ctx, func() {
		shutdown = f.members[rank].Shutdown(ctx)
		f.members = slices.Delete(f.members, rank, rank+1)
	})
	return r, cmp.Or(shutdown, err)
}
