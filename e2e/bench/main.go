// Command bench measures Coco beside its peers, in one run and on servers that it starts on
// loopback. It prints Markdown tables. Run it on an otherwise idle machine.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/coco/coco/internal/testenv/etcdcluster"
)

// plan is what to measure, and for how long.
type plan struct {
	out  io.Writer
	rows *regexp.Regexp
	// rounds and round are zero where each suite is to use its own.
	rounds int
	round  time.Duration
	// shrink divides the sizes of the runs that have one.
	shrink int
	// limit is when a scenario is taken to hang.
	limit time.Duration
}

// paced fills in what the command line left open.
func (p plan) paced(rounds int, round time.Duration) plan {
	p.rounds, p.round = cmp.Or(p.rounds, rounds), cmp.Or(p.round, round)
	return p
}

// pacedFor takes fewer rounds on a slower link. The link then sets the rate, which so varies little,
// and one lap of a long queue takes seconds.
func (p plan) pacedFor(s shape) plan {
	switch {
	case s.roundTrip >= far && s.keys == oneKey:
		return p.paced(1, time.Second)
	case s.roundTrip >= far:
		return p.paced(3, time.Second)
	case s.roundTrip > 0:
		return p.paced(3, time.Second/2)
	}
	return p.paced(5, time.Second)
}

// The round trips between zones of one region, and between regions.
const (
	near = 2 * time.Millisecond
	far  = 50 * time.Millisecond
)

var suites = map[string]func(context.Context, plan) error{
	"etcd":            etcdSuite{members: 1}.run,
	"etcd-3":          etcdSuite{members: 3}.run,
	"etcd-5ms":        etcdSuite{members: 1, section: 5 * time.Millisecond}.run,
	"etcd-rtt2":       etcdSuite{members: 1, roundTrip: near}.run,
	"etcd-rtt2-role":  etcdSuite{members: 1, roundTrip: near, role: true}.run,
	"etcd-rtt50":      etcdSuite{members: 1, roundTrip: far}.run,
	"etcd-rtt50-role": etcdSuite{members: 1, roundTrip: far, role: true}.run,
	"redis":           redisSuite{}.run,
	"redis-rtt2":      redisSuite{near}.run,
	"redis-rtt50":     redisSuite{far}.run,
	"features":        timeFeatures,
	"floors":          timeFloors,
	"primitives":      timePrimitives,
	"run":             timeRun,
	"growth":          timeGrowth,
	"fleet":           timeFleet,
	"names":           timeManyNames,
	"bursts":          timeBursts,
	"role":            timeRole,
	"expiry":          timeMassExpiry,
	"leaks":           timeLeaks,
	"crowds":          timeCrowds,
}

func main() {
	etcdcluster.ServeIfMember()
	serveIfRelay()
	serveIfBystander()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	names := flag.String("suites", strings.Join(slices.Sorted(maps.Keys(suites)), ","), "the suites to run")
	rows := flag.String("rows", "", "run only the rows that match this regular expression")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the clients to this file")
	p := plan{out: os.Stdout}
	flag.IntVar(&p.rounds, "rounds", 0, "rounds for each row, of which the median is reported (default 5, and fewer with latency)")
	flag.DurationVar(&p.round, "time", 0, "length of a round (default 1s, and 500ms at a round trip of 2 ms)")
	flag.IntVar(&p.shrink, "shrink", 1, "divide the sizes and waits of the runs that have them by this")
	flag.DurationVar(&p.limit, "limit", 3*time.Minute, "fail a row of names, bursts, role, expiry or leaks that is not over by then")
	flag.Parse()
	var err error
	if p.rows, err = regexp.Compile(*rows); err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	if p.rounds < 0 || p.round < 0 || p.shrink < 1 || p.limit <= 0 {
		return errors.New("-rounds, -time, -shrink and -limit must be positive")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var failures error
	for name := range strings.SplitSeq(*names, ",") {
		suite, known := suites[name]
		if !known {
			return fmt.Errorf("there is no suite %q", name)
		}
		fmt.Fprintf(p.out, "\n### %s\n\n", name)
		if err := suite(ctx, p); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return failures
}
