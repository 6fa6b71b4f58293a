package ui

import (
	"testing"

	"github.com/coco/coco/internal/watch/watchtest"
)

func TestOnePartitionsOwnerCanBeFoundAndEvicted(t *testing.T) {
	s := newScreen(t, watchtest.Fleet(), 80, 24)
	s.keys("/clicks/700\r\r/700\re")
	s.shows(`give up partition "clicks/700"?`)
	s.keys("y")
	if len(s.evicted) != 1 || s.evicted[0].Resource.Name != "clicks/700" {
		t.Errorf("evicted %v", s.evicted)
	}
}

func TestStandingClaimsAreNeitherLongNorContended(t *testing.T) {
	for keys, want := range map[string]string{"/long hold\r": " 0 of 8 match", "/contended\r": " 1 of 8 match"} {
		s := newScreen(t, watchtest.Fleet(), 80, 24)
		s.keys(keys)
		s.shows(want)
	}
	// The lock has the only waiter and the only hold that is timed, though all else is older.
	for keys, column := range map[string]string{"hhh": "QUEUE↓", "hh": "HELD↓", "h": "WAITED↓"} {
		s := newScreen(t, watchtest.Fleet(), 200, 24)
		s.keys(keys)
		s.shows(column, "›lock ")
	}
}
