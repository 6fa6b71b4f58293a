package retry_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/internal/retry"
	_ "github.com/coco/coco/internal/testenv/onethread"
)

var policy = retry.Policy{Pause: retry.Backoff{First: time.Second, Longest: 5 * time.Second}, HealthyAfter: time.Minute}

func TestPausesDoubleUpToTheLongestAndStartAfreshAfterAHealthyAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		longest := []int{0, 1, 2, 4, 5, 5, 1, 2}
		var counts []int
		ended := time.Now()
		for failures := range policy.Attempts(t.Context()) {
			most := time.Duration(longest[len(counts)]) * time.Second
			if pause := time.Since(ended); pause < most/2 || pause > most {
				t.Errorf("attempt %d came after %v, want between %v and %v", len(counts), pause, most/2, most)
			}
			if counts = append(counts, failures); len(counts) == len(longest) {
				break
			}
			if failures == 5 {
				time.Sleep(2 * time.Minute)
			}
			ended = time.Now()
		}
		if want := []int{0, 1, 2, 3, 4, 5, 1, 2}; !slices.Equal(counts, want) {
			t.Errorf("the failures were counted as %v, want %v", counts, want)
		}
	})
}

func TestAnEndedContextGetsOneAttempt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	attempts := 0
	for range (retry.Policy{}).Attempts(ctx) {
		attempts++
	}
	if attempts != 1 {
		t.Errorf("got %d attempts", attempts)
	}
}

func TestABackoffDoesNotOverflow(t *testing.T) {
	if got := policy.Pause.After(1 << 30); got != policy.Pause.Longest {
		t.Errorf("got %v", got)
	}
}
