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

// This checks that the suites run and that their results are right. It times nothing.
func TestEverySuiteRuns(t *testing.T) {
	for name, suite := range suites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(name, "redis") || slices.Contains([]string{"floors", "names", "bursts", "leaks"}, name) {
				testenv.Program(t, "redis-server", "redis-server")
			}
			var out strings.Builder
			p := plan{out: &out, rows: regexp.MustCompile(""), rounds: 1, round: time.Millisecond, shrink: 1000, limit: testenv.Patience}
			// These differ from the plain suite only in their setting.
			if strings.Contains(name, "-") {
				p.rows = regexp.MustCompile("^(1 x 1|2 x 1.*)$")
			}
			if err := suite(t.Context(), p); err != nil {
				t.Fatal(err)
			}
			if lines := strings.Count(out.String(), "\n"); lines < 4 {
				t.Fatalf("no table of results:\n%s", &out)
			}
		})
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
