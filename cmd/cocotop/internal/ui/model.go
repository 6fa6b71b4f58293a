// Package ui is cocotop's live screen.
package ui

import (
	"context"
	"errors"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/coco/coco/cmd/cocotop/internal/view"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

// refreshInterval is fixed, so that the screen's work does not grow with the rate of changes.
const refreshInterval = 500 * time.Millisecond

// framesPerSecond bounds how long the answer to a key waits to be drawn.
const framesPerSecond = 120

// Options say what the screen shows and what it may do.
type Options struct {
	Endpoint, Prefix string
	Snapshot         func() *watch.Snapshot
	// Store is for look-ups and evictions, each of which gets Timeout.
	Store   store.Inspector
	Timeout time.Duration

	LongHold   time.Duration
	AllowEvict bool
	// Reason is for an eviction that is given none.
	Reason string
}

// Run shows the screen until the user quits or ctx ends.
func Run(ctx context.Context, opts Options) error {
	requests, cancel := context.WithCancel(ctx)
	defer cancel()
	options := []tea.ProgramOption{tea.WithContext(ctx), tea.WithoutSignalHandler(), tea.WithFPS(framesPerSecond)}
	// Bubble Tea heeds only the values that read as true.
	if os.Getenv("NO_COLOR") != "" {
		options = append(options, tea.WithColorProfile(colorprofile.ASCII))
	}
	_, err := tea.NewProgram(newModel(requests, opts), options...).Run()
	if ctx.Err() != nil && errors.Is(err, tea.ErrProgramKilled) {
		return nil
	}
	return err
}

type model struct {
	ctx           context.Context
	opts          Options
	width, height int

	// scene is what is drawn. It is replaced, never changed, and lags behind latest while paused.
	scene  *view.Scene
	latest *watch.Snapshot
	paused bool

	// views keep their order, filter and selection. Details are opened on top of the current one.
	views   map[view.PageKind]*pane
	current view.PageKind
	details []*pane

	filtering bool
	eviction  *eviction
	notice    view.Line
	lookups   lookups
}

func newModel(ctx context.Context, opts Options) *model {
	m := &model{ctx: ctx, opts: opts, current: view.Resources, views: map[view.PageKind]*pane{}, latest: opts.Snapshot()}
	m.scene = &view.Scene{Snapshot: m.latest, Endpoint: opts.Endpoint, Prefix: opts.Prefix, LongHold: opts.LongHold}
	for kind := view.Resources; kind <= view.Events; kind++ {
		m.views[kind] = &pane{query: query{target: view.Target{Kind: kind}}}
	}
	m.reload()
	return m
}

func (m *model) pane() *pane {
	if len(m.details) > 0 {
		return m.details[len(m.details)-1]
	}
	return m.views[m.current]
}

func (m *model) reload() { m.pane().show(m.pane().answer(m.scene)) }

func (m *model) Init() tea.Cmd { return nextRefresh }

type refreshDue struct{}

func nextRefresh() tea.Msg {
	time.Sleep(refreshInterval)
	return refreshDue{}
}

// refreshed is a new scene with its rows already in order, for the scene and query that were on show.
type refreshed struct {
	from, to *view.Scene
	query    query
	page     view.Page
	rows     []int
}

// refresh does its work off the screen's goroutine, so that no key waits for it.
func (m *model) refresh() tea.Cmd {
	r := refreshed{from: m.scene, query: m.pane().query}
	return func() tea.Msg {
		r.to = r.from.With(m.opts.Snapshot())
		r.page, r.rows = r.query.answer(r.to)
		return r
	}
}

func (m *model) adopt(r *refreshed) {
	switch m.latest = r.to.Snapshot; {
	case m.paused:
	case r.from == m.scene && r.query == m.pane().query:
		m.scene = r.to
		m.pane().show(r.page, r.rows)
	default:
		m.scene = m.live()
		m.reload()
	}
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case refreshDue:
		cmd = m.refresh()
	case refreshed:
		m.adopt(&msg)
		cmd = tea.Batch(nextRefresh, m.lookUp())
	case lookedUp:
		m.learn(msg)
	case view.Line:
		m.notice = msg
	case tea.PasteMsg:
		m.typeText(msg.Content)
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	}
	return m, cmd
}

// live is the scene without the pause.
func (m *model) live() *view.Scene { return m.scene.With(m.latest) }
