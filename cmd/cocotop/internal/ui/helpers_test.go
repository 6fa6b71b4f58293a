package ui

import (
	"context"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/coco/coco/internal/watch/watchtest"
	"github.com/coco/coco/sdk/store"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

// screen is a model that a test drives, and the store that it acts on.
type screen struct {
	*model
	store.Inspector
	t       *testing.T
	evicted []store.Claim
	reasons []string
	// While slow is set, commands are kept in delayed, for the test to run when it likes.
	slow    bool
	delayed []tea.Cmd
}

func newScreen(t *testing.T, script *watchtest.Script, width, height int) *screen {
	s := &screen{t: t}
	s.model = newModel(t.Context(), Options{
		Endpoint: "etcd:2379", Prefix: "/coco/", Snapshot: script.Take, Store: s, Timeout: time.Minute,
		LongHold: 5 * time.Minute, AllowEvict: true, Reason: "none given",
	})
	s.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return s
}

func (*screen) LeaseLeft(context.Context, store.LeaseID) (time.Duration, error) {
	return 25 * time.Second, nil
}

func (*screen) LatchParts(context.Context, store.Latch, int) ([]string, error) {
	return []string{"asia", "europe"}, nil
}

func (s *screen) Evict(_ context.Context, c store.Claim, reason string, _ bool) error {
	s.evicted, s.reasons = append(s.evicted, c), append(s.reasons, reason)
	return nil
}

var specialKeys = map[rune]rune{'\r': tea.KeyEnter, '\x1b': tea.KeyEscape}

func (s *screen) keys(typed string) {
	for _, char := range typed {
		key := tea.KeyPressMsg{Code: char, Text: string(char)}
		if code, special := specialKeys[char]; special {
			key = tea.KeyPressMsg{Code: code}
		}
		s.View()
		s.send(key)
	}
}

func (s *screen) send(msg tea.Msg) {
	if batch, ok := msg.(tea.BatchMsg); ok {
		for _, cmd := range batch {
			s.start(cmd)
		}
		return
	}
	_, cmd := s.Update(msg)
	s.start(cmd)
}

func (s *screen) start(cmd tea.Cmd) {
	switch {
	case cmd == nil:
	case s.slow:
		s.delayed = append(s.delayed, cmd)
	default:
		s.send(cmd())
	}
}

// tick shows the script's present state.
func (s *screen) tick() {
	s.adopt(s.opts.Snapshot())
	s.start(s.catchUp())
}

func (s *screen) text() string { return ansi.Strip(s.View().Content) }

func (s *screen) shows(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if !strings.Contains(s.text(), text) {
			s.t.Fatalf("the screen lacks %q:\n%s", text, s.text())
		}
	}
}
