// Command bench measures Coco beside its peers, in one run and on servers that it starts on
// loopback. It prints Markdown tables. Run it on an otherwise idle machine.
package main

import (
	"context"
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
	out    io.Writer
	rows   *regexp.Regexp
	rounds int
	round  time.Duration
	// shrink divides the sizes of the growth and feature runs.
	shrink int
}

var suites = map[string]func(context.Context, plan) error{
	"etcd":     func(ctx context.Context, p plan) error { return compareOnEtcd(ctx, p, 1, 0) },
	"etcd-3":   func(ctx context.Context, p plan) error { return compareOnEtcd(ctx, p, 3, 0) },
	"etcd-5ms": func(ctx context.Context, p plan) error { return compareOnEtcd(ctx, p, 1, 5*time.Millisecond) },
	"redis":    compareOnRedis,
	"features": timeFeatures,
	"growth":   timeGrowth,
}

func main() {
	etcdcluster.ServeIfMember()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	names := flag.String("suites", strings.Join(slices.Sorted(maps.Keys(suites)), ","), "the suites to run")
	rows := flag.String("rows", "", "run only the rows that match this regular expression")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the clients to this file")
	p := plan{out: os.Stdout}
	flag.IntVar(&p.rounds, "rounds", 5, "rounds for each row; the median is reported")
	flag.DurationVar(&p.round, "time", time.Second, "length of a round")
	flag.IntVar(&p.shrink, "shrink", 1, "divide the sizes of the growth and feature runs by this")
	flag.Parse()
	var err error
	if p.rows, err = regexp.Compile(*rows); err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	if p.rounds < 1 || p.round <= 0 || p.shrink < 1 {
		return fmt.Errorf("-rounds, -time and -shrink must be positive")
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
	for name := range strings.SplitSeq(*names, ",") {
		suite, known := suites[name]
		if !known {
			return fmt.Errorf("there is no suite %q", name)
		}
		fmt.Fprintf(p.out, "\n### %s\n\n", name)
		if err := suite(ctx, p); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (p plan) tableHead(columns ...string) {
	p.tableRow(columns...)
	fmt.Fprintln(p.out, "|"+strings.Repeat("---|", len(columns)))
}

func (p plan) tableRow(cells ...string) { fmt.Fprintln(p.out, "| "+strings.Join(cells, " | ")+" |") }
