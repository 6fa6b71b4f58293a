package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coco/coco/sdk"
)

// fleetRoundTrip lies between each member and the server.
const fleetRoundTrip = 5 * time.Millisecond

// timeFleet measures how a set of partitions follows its members.
func timeFleet(ctx context.Context, p plan) error {
	var rows []scenario
	sizes := []struct{ partitions, members int }{{1024, 50}, {10_000, 200}}
	if p.shrink > 1 {
		sizes = sizes[:1]
	}
	for _, size := range sizes {
		members := p.sized(size.members)
		partitions := max(p.sized(size.partitions), 4*members)
		for _, on := range []scenario{{name: "etcd", start: (*scene).onEtcd}, {name: "Redis", start: (*scene).onRedis}} {
			add := func(name string, story func(*fleet, context.Context) (string, error)) {
				name = fmt.Sprintf("%s, %d partitions, %d members: %s", on.name, partitions, members, name)
				rows = append(rows, scenario{name, on.start, func(ctx context.Context, s *scene) (string, error) {
					f, err := startFleet(ctx, s, partitions, members)
					if err != nil {
						return "", err
					}
					return story(f, ctx)
				}})
			}
			add("start, rest, join and exit", (*fleet).live)
			if p.shrink == 1 { // A lease cannot be shrunk as the rest is.
				add("death", (*fleet).die)
			}
			add("rolling restart", (*fleet).restart)
		}
	}
	return p.play(ctx, rows...)
}

func (f *fleet) live(ctx context.Context) (string, error) {
	rest, err := f.rest(ctx)
	if err != nil {
		return "", err
	}
	found := fmt.Sprintf("all at once: settled in %s s, with %d starts; at rest: %s", figure(f.start.took.Seconds()), f.start.moves, rest)
	least := len(f.partitions) / (len(f.members) + 1)
	joined, err := f.join(ctx, f.link)
	if err != nil {
		return found, err
	}
	found += fmt.Sprintf("; a join: %s (the least is %d)", joined, least)
	for _, exit := range []struct {
		who  string
		rank int
	}{{"one", len(f.members) / 2}, {"the oldest", 0}} {
		least := f.shareOf(f.members[exit.rank])
		left, err := f.exit(ctx, exit.rank)
		if err != nil {
			return found, err
		}
		found += fmt.Sprintf("; an exit of %s: %s (the least is %d)", exit.who, left, least)
	}
	return found, nil
}

// rest measures for a renewal interval, once the watches of the start have closed.
func (f *fleet) rest(ctx context.Context) (string, error) {
	if err := pause(ctx, f.timed(5*time.Second)); err != nil {
		return "", err
	}
	length := f.timed(defaultLease / 3)
	before, err := f.counters(ctx)
	if err = cmp.Or(err, pause(ctx, length)); err != nil {
		return "", err
	}
	after, err := f.counters(ctx)
	rate := func(i int) string { return figure((after[i] - before[i]) / length.Seconds() / float64(len(f.members))) }
	format := "%s scripts, %s commands and %s bytes a second for each member"
	if f.etcd != nil {
		format = "%s proposals, %s requests and %s bytes a second for each member"
	}
	return fmt.Sprintf(format, rate(0), rate(1), rate(2)), err
}

// counters returns the server's writes and requests so far, and the bytes on the members' link.
func (f *fleet) counters(ctx context.Context) (counts [3]float64, _ error) {
	var errs [3]error
	counts[0], errs[0] = f.writes(ctx)
	counts[1], errs[1] = f.requests(ctx)
	counts[2], errs[2] = f.link.traffic()
	return counts, cmp.Or(errs[:]...)
}

// die cuts a member off whose lease is new, which is the worst case.
func (f *fleet) die(ctx context.Context) (string, error) {
	link, err := startRelay(f.address(), fleetRoundTrip, &f.done)
	if err != nil {
		return "", err
	}
	const lease = 10 * time.Second
	if _, err := f.join(ctx, link, sdk.WithLease(lease)); err != nil {
		return "", err
	}
	last := len(f.members) - 1
	least := f.shareOf(f.members[last])
	died, err := f.settle(ctx, func() {
		// The thaw lets the client close without waiting for its time-outs.
		f.done.add(link.Freeze())
		f.members = slices.Delete(f.members, last, last+1)
	})
	return fmt.Sprintf("with a lease of %v: %d moves (the least is %d), settled in %s s", lease, died.moves, least, figure(died.took.Seconds())), err
}

// restart replaces the members one by one, oldest first, and lets the set settle after each exit and each join.
func (f *fleet) restart(ctx context.Context) (string, error) {
	var total rebalance
	var least int
	for range len(f.members) {
		least += f.shareOf(f.members[0]) + len(f.partitions)/len(f.members)
		left, err := f.exit(ctx, 0)
		if err != nil {
			return "", err
		}
		joined, err := f.join(ctx, f.link)
		if err != nil {
			return "", err
		}
		total = rebalance{total.moves + left.moves + joined.moves, total.took + left.took + joined.took, max(total.gap, left.gap, joined.gap)}
	}
	return fmt.Sprintf("%s (the least is %d)", total, least), nil
}
