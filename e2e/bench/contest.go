package main

import (
	"cmp"
	"context"
	"slices"
)

// contest sets Coco beside its peers, a row at a time, and perhaps beside the floor.
type contest struct {
	plan
	on           server
	hasFloor     bool
	rates, waits *table
}

// newContest takes the names of the peers' columns.
func (p plan) newContest(on server, subject string, hasFloor bool, peers ...string) *contest {
	libraries, verdicts := slices.Concat([]string{"clients x goroutines", "Coco"}, peers), []string{"Coco / peer"}
	if len(peers) > 1 {
		verdicts[0] = "Coco / best peer"
	}
	if hasFloor {
		libraries, verdicts = append(libraries, "floor"), append(verdicts, "Coco / floor")
	}
	return &contest{
		plan: p, on: on, hasFloor: hasFloor,
		rates: newTable("How many cycles a second does "+subject+" make?", slices.Concat(libraries, verdicts)...),
		waits: newTable("How many milliseconds do its callers wait, at p99?", libraries...),
	}
}

// row takes the contenders in the order of the columns. It returns no results if the plan leaves
// the row out, or if it fails.
func (c *contest) row(ctx context.Context, name string, s shape, contenders ...contender) []result {
	if !c.rows.MatchString(name) || ctx.Err() != nil {
		return nil
	}
	results, err := compare(ctx, c.pacedFor(s), c.on, s, contenders...)
	if err != nil {
		c.rates.add(name, c.rates.cell(name, "", err))
		return nil
	}
	rates, waits := []string{name}, []string{name}
	for _, r := range results {
		rates, waits = append(rates, figure(r.rate)), append(waits, figure(r.p99))
	}
	coco, peers := results[0], results[1:]
	var ofFloor []string
	if last := len(peers) - 1; c.hasFloor {
		peers, ofFloor = peers[:last], []string{ratio(coco.rate, peers[last].rate)}
	}
	best := slices.MaxFunc(peers, func(a, b result) int { return cmp.Compare(a.rate, b.rate) })
	c.rates.add(slices.Concat(rates, []string{ratio(coco.rate, best.rate)}, ofFloor)...)
	c.waits.add(waits...)
	return results
}
