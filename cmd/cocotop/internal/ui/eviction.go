package ui

import (
	"cmp"
	"context"

	tea "charm.land/bubbletea/v2"

	"github.com/coco/coco/cmd/cocotop/internal/view"
	"github.com/coco/coco/internal/watch"
)

// eviction is a question to the operator. It keeps the claim that was chosen, whatever the
// rows do meanwhile.
type eviction struct {
	claim   *watch.Claim
	force   bool
	reason  string
	editing bool
}

func (e *eviction) confirmedBy(key string) bool { return !e.editing && (key == "y" || key == "Y") }

func (m *model) proposeEviction(force bool) {
	if !m.opts.AllowEvict {
		m.notice = view.Say(view.Warn, "Read-only: start cocotop with --allow-evict to evict.")
		return
	}
	switch row, ok := m.selection(); {
	case !ok:
	case row.Claim == nil:
		m.notice = view.Say(view.Warn, "Select one claim to evict: Enter lists them.")
	default:
		m.eviction = &eviction{claim: row.Claim, force: force}
	}
}

func (m *model) pressInEviction(key tea.KeyPressMsg) tea.Cmd {
	e := m.eviction
	switch name := key.String(); {
	case e.editing && (name == "enter" || name == "esc"):
		e.editing = false
	case e.editing:
		e.reason = edit(e.reason, key)
	case name == "r":
		e.editing = true
	case e.confirmedBy(name):
		m.eviction = nil
		return m.evict(e)
	default:
		m.eviction, m.notice = nil, view.Say(view.Plain, "Nothing was evicted.")
	}
	return nil
}

func (m *model) evict(e *eviction) tea.Cmd {
	scene, reason := m.latest, cmp.Or(e.reason, m.opts.Reason)
	m.notice = view.Say(view.Plain, "Evicting…")
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, m.opts.Timeout)
		defer cancel()
		return scene.EvictionOutcome(e.claim, e.force, m.opts.Store.Evict(ctx, e.claim.Claim, reason, e.force))
	}
}

// drawEviction gives the reason's line to the reason, however little room there is.
func (m *model) drawEviction(height int) []view.Line {
	e := m.eviction
	reason := view.Say(view.Plain, "Reason: %s", cmp.Or(e.reason, m.opts.Reason))
	if e.editing {
		reason = prompt("Reason: ", e.reason, m.width)
	}
	plan := window(wrap(m.latest.EvictionPlan(e.claim, e.force), m.width), 0, height-1)
	return window(append(plan, reason), 0, height)
}
