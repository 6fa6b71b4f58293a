package ui

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

func TestAnEvictionHitsTheChosenClaimThoughTheRowsChange(t *testing.T) {
	script := watchtest.New()
	chosen := script.Ask("pod-a", watchtest.Lock("job"))
	script.Ask("pod-b", chosen.Resource)
	s := newScreen(t, script, 100, 24)
	s.keys("e")
	s.shows("Ask pod-a", "Takes over: pod-b")

	script.Release(chosen)
	script.Ask("pod-c", watchtest.Lock("another"))
	script.Ask("pod-a", watchtest.Lock("another"))
	s.tick()
	s.shows("Ask pod-a", "has gone")
	s.keys("rstuck\ry")
	if !slices.Equal(s.evicted, []store.Claim{chosen}) || s.reasons[0] != "stuck" {
		t.Errorf("evicted %+v for %q", s.evicted, s.reasons)
	}
}

func TestNothingIsEvictedWithoutAYesAndThePermission(t *testing.T) {
	script := watchtest.New()
	script.Ask("pod-a", watchtest.Lock("job"))
	s := newScreen(t, script, 100, 24)
	for _, keys := range []string{"e\r", "E\x1b", "en", "ee"} {
		s.keys(keys)
		s.shows("Nothing was evicted")
	}
	s.opts.AllowEvict = false
	s.keys("e")
	s.shows("Read-only")
	if s.keys("yEy"); len(s.evicted) > 0 {
		t.Errorf("evicted %+v", s.evicted)
	}
}

func TestTheSelectionFollowsTheThing(t *testing.T) {
	script := watchtest.New()
	script.Ask("pod-a", watchtest.Lock("b"))
	chosen := script.Ask("pod-b", watchtest.Lock("c"))
	s := newScreen(t, script, 100, 24)
	s.keys("j")
	script.Ask("pod-c", watchtest.Lock("a"))
	s.tick()
	s.keys("lre")
	s.shows(`Ask pod-b to give up lock "c"`)

	script.Release(chosen)
	s.keys("n")
	s.tick()
	s.keys("e")
	s.shows("The selected row has gone")
}

func TestAPauseHoldsThePicture(t *testing.T) {
	script := watchtest.New()
	s := newScreen(t, script, 100, 24)
	s.keys(" ")
	script.Ask("pod-a", watchtest.Lock("job"))
	script.Pass(3 * time.Second)
	s.tick()
	s.shows("PAUSED 3", "No locks")
	s.keys(" ")
	s.shows("live", "job")
}

var (
	style       = regexp.MustCompile("\x1b\\[[0-9;]*m")
	unprintable = regexp.MustCompile(`[\x00-\x09\x0b-\x1f\x7f-\x9f\x{202e}]`)
)

func TestNoKeysOrSizeCrashTheScreenOrLetUsersTextOut(t *testing.T) {
	const hostile = "x\x1b]0;title\a\x1b[2J\u009b1m\r\n\u202ey"
	script := busyDay()
	held := script.Ask(hostile, watchtest.Lock(hostile), watchtest.Note(hostile))
	script.Ask(hostile, held.Resource, watchtest.Under(held))
	script.Evict(held, hostile, false)
	script.Lose(hostile+"2", script.Ask(hostile+"2", store.Resource{Kind: hostile, Name: hostile}))
	script.Send(store.Update{Latches: watchtest.Put[string](store.Latch{Name: hostile, ID: 2, Count: 1, Remaining: 1, Failed: true, Cause: hostile})})
	keys := rapid.SampledFrom([]rune("1234jjjkGg\r\r\r\x1b/x? lreEy"))
	for seed := range 25 {
		height := rapid.IntRange(1, 40).Example(seed)
		s := newScreen(t, script, rapid.IntRange(1, 220).Example(seed+100), height)
		for _, key := range rapid.SliceOfN(keys, 20, 20).Example(seed) {
			s.keys(string(key))
			if text := style.ReplaceAllString(s.View().Content, ""); unprintable.MatchString(text) || strings.Count(text, "\n") >= height {
				t.Fatalf("seed %d: the screen has %q", seed, text)
			}
		}
	}
}
