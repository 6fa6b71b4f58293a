package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/etcdcluster"
)

func TestMain(m *testing.M) {
	etcdcluster.ServeIfMember()
	serveIfRelay()
	serveIfBystander()
	os.Exit(m.Run())
}

func TestEverySuiteRuns(t *testing.T) {
	for name := range suites {
		if name == "run" {
			continue // It builds cocotop, so it is among the long tests.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(name, "redis") || slices.Contains([]string{"floors", "fleet", "names", "bursts", "leaks"}, name) {
				testenv.Program(t, "redis-server", "redis-server")
			}
			checkSuite(t, name)
		})
	}
}

// checkSuite checks that a suite runs and that its results are right. It times nothing.
func checkSuite(t *testing.T, name string) {
	t.Helper()
	var out strings.Builder
	p := plan{out: &out, rows: regexp.MustCompile(""), rounds: 1, round: time.Millisecond, shrink: 1000, limit: testenv.Patience}
	// These differ from the plain suite only in their setting.
	if strings.Contains(name, "-") {
		p.rows = regexp.MustCompile("^(1 x 1|2 x 1.*)$")
	}
	if err := suites[name](t.Context(), p); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Count(out.String(), "|\n"); lines < 3 {
		t.Fatalf("no table of results:\n%s", &out)
	}
}

func TestALockThatExcludesNothingIsCaught(t *testing.T) {
	open := func(_ context.Context, _ string, inside func()) error {
		inside()
		return nil
	}
	s := shape{keys: oneKey, section: 200 * time.Millisecond}
	if _, err := load(t.Context(), s, slices.Repeat([]cycle{open}, 8), time.Second); !errors.Is(err, errOverlap) {
		t.Fatalf("got %v, want %v", err, errOverlap)
	}
}

func TestAWriterBesideAReaderIsCaught(t *testing.T) {
	var checked rooms
	open := func(_ context.Context, _ string, inside func()) error {
		inside()
		return nil
	}
	mixed := checked.mix(open, open)
	var errs []error
	// One of these cycles is a write, either the outer one or one within it.
	outer := mixed(t.Context(), "catalogue", func() {
		for range writeEvery - 1 {
			errs = append(errs, mixed(t.Context(), "catalogue", func() {}))
		}
	})
	if err := errors.Join(errs...); outer != nil || !errors.Is(err, errOverlap) {
		t.Fatalf("got %v around and %v within, want %v within", outer, err, errOverlap)
	}
}
