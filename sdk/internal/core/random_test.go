//go:build !race

package core_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coco/coco/sdk/internal/core"
)

var (
	schedules = flag.Uint64("schedules", 20_000, "how many random schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first of them")
)

// driver gives a world random commands. Each schedule has its own mix of clients, demands and faults,
// because a bug that needs three faults of one kind hides in a mix of all kinds.
type driver struct {
	*world
	random  *rand.Rand
	demands []string
	// faults is the chance in a hundred that a step is a fault.
	faults int
}

func pick[T any](d *driver, among ...T) T { return among[d.random.IntN(len(among))] }

func (d *driver) chance(percent int) bool { return d.random.IntN(100) < percent }

// some picks one of all that match, or nil.
func some[T any](d *driver, all []*T, match func(*T) bool) (chosen *T) {
	matches := 0
	for _, candidate := range all {
		if match(candidate) {
			if matches++; d.random.IntN(matches) == 0 {
				chosen = candidate
			}
		}
	}
	return chosen
}

func simulate(seed uint64, transcript *strings.Builder) *world {
	d := &driver{world: newWorld(transcript), random: rand.New(rand.NewPCG(seed, 0))}
	d.demands = pick(d, []string{"lock"}, []string{"lock"}, []string{"lock", "reader", "reader"}, []string{"1/3", "2/3", "1/2", "3/3"}, []string{"1/2"})
	d.faults = pick(d, 0, 3, 10, 25)
	for _, name := range []string{"A", "B", "C", "D"}[:1+d.random.IntN(4)] {
		d.do(slices.Concat([]string{"client", name},
			pick(d, nil, []string{"polls"}, []string{"crowd=1"}, []string{"crowd=2"},
				[]string{"crowd=1", "large=1"}, []string{"large=1"}, []string{"large=1", "lead=1"}),
			pick(d, nil, nil, []string{"terse"}))...)
	}
	for steps := 20 + d.random.IntN(200); steps > 0 && d.violation == ""; steps-- {
		switch {
		case d.chance(d.faults):
			d.fault()
		case d.chance(30):
			d.act()
		default:
			d.deliver()
		}
	}
	if d.violation == "" {
		d.do("finish")
	}
	return d.world
}

// act does what a user or a timer would.
func (d *driver) act() {
	c := pick(d, d.clients...)
	holder := some(d, d.claims, func(cl *claim) bool { return cl.granted && cl.State() == core.Granted })
	switch n := d.random.IntN(10); {
	case n < 4:
		d.do(slices.Concat([]string{"acquire", strings.ToLower(c.name) + strconv.Itoa(len(d.claims)+1), pick(d, d.demands...)},
			pick(d, nil, []string{"handoff"}, []string{"handoff"}, []string{"handoff"}, []string{"handoff", "nowait"}))...)
	case n == 4 && c.ticking:
		d.do("tick", c.name)
	case n == 5 && holder != nil && !holder.lost:
		d.do("fence", holder.name)
	case holder != nil:
		d.do("release", holder.name)
	}
}

func (d *driver) deliver() {
	if m := some(d, d.messages, (*message).deliverable); m == nil {
		d.act()
	} else if m.servable() && (len(m.replies) == 0 || d.chance(50)) {
		d.do("serve", m.kind, m.subject)
	} else {
		d.do("reply", m.kind, m.subject)
	}
}

func (d *driver) fault() {
	c := pick(d, d.clients...)
	live := func(cl *claim) bool { return cl.State() < core.Leaving }
	cl := some(d, d.claims, live)
	m := some(d, d.messages, func(m *message) bool { return m.plan == nil || m.plan == m.client.plan })
	switch n := d.random.IntN(16); {
	case n < 3 && m != nil && m.plan == nil:
		d.do("double", m.kind, m.subject)
	case n < 3 && m != nil:
		d.do("stall", m.kind, m.subject)
	case n < 6 && m != nil:
		d.do(pick(d, "drop", "drop", "abandon"), m.kind, m.subject)
	case n < 10 && cl != nil && cl.State() == core.Waiting:
		if d.chance(50) || slices.ContainsFunc(d.messages, func(m *message) bool { return m.kind == "read" && m.subject == cl.name }) {
			d.do("withdraw", cl.name)
		} else {
			d.do("read", cl.name)
		}
	case n == 10 && cl != nil:
		d.do("evict", cl.name)
	case n == 11 && cl != nil:
		d.do("delete", cl.name, some(d, d.claims, live).name)
	case n == 12:
		d.do("cutoff", c.name)
	case len(c.lostLeases) > 0:
		d.do("expire", c.name)
	default:
		d.do("audit", c.name)
	}
}

func TestRandomSchedules(t *testing.T) {
	var claims, grants, plans int
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		w := simulate(seed, nil)
		if w.violation != "" {
			var script strings.Builder
			simulate(seed, &script)
			t.Fatalf("seed %d broke %s\nSave this script in testdata:\n%s", seed, w.violation, &script)
		}
		for _, cl := range w.claims {
			if claims++; cl.granted {
				grants++
			}
		}
		for _, c := range w.clients {
			plans += c.plans
		}
	}
	t.Logf("%d schedules had %d claims, %d grants and %d plans", *schedules, claims, grants, plans)
	if grants*2 < claims {
		t.Error("too few claims were granted for the schedules to show much")
	}
}

func TestAScheduleReplaysAsAScript(t *testing.T) {
	for seed := range uint64(200) {
		var script strings.Builder
		simulate(seed, &script)
		if got, _ := replay(script.String()); got != script.String() {
			t.Fatalf("seed %d ran as\n%s\nand replayed as\n%s", seed, &script, got)
		}
	}
}
