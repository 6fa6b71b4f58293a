package core_test

import (
	"slices"
	"strconv"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// awaitTurn makes m the watch that its plan asks for. The store tells a waiter no more than it has to.
func (w *world) awaitTurn(m *message) {
	c, plan := m.client, m.plan
	words := []string{c.name, "starts turn", m.subject, "for", w.owner(&plan.Mine.Claim).name, "behind"}
	for i := range plan.Ahead {
		words = append(words, w.owner(&plan.Ahead[i]).name)
	}
	if m.kind = "turn"; plan.Watch == core.AllAhead {
		m.serve = func() func() { return w.aheadFor(m) }
		w.say(append(words, "all that is ahead")...)
		return
	}
	m.ready = func() bool {
		return slices.ContainsFunc(plan.Ahead, func(c store.Claim) bool { return !w.store.has(&c) })
	}
	m.serve = func() func() {
		first := plan.Watch == core.Predecessor && len(w.store.claims) > 0 && w.store.claims[0].Token == plan.Mine.Token
		return func() { w.run(c, c.core.Turn(plan, first)) }
	}
	w.say(words...)
}

// aheadFor reads what is ahead now. A watch stays open for as long as that reaches the front.
func (w *world) aheadFor(m *message) (reply func()) {
	read := w.store.readAhead(&m.plan.Mine.Claim, m.plan.Reach)
	m.open = read.All && m.plan.Mode == core.AwaitTurn
	return func() { w.run(m.client, m.client.core.ReadAhead(m.plan, read)) }
}

// reread makes m the read that its plan asks for.
func (w *world) reread(m *message) {
	c, plan := m.client, m.plan
	if m.kind = "reread"; plan.Reach == 0 {
		m.serve = func() func() {
			read := w.store.read()
			return func() { w.run(c, c.core.Reread(plan, &read)) }
		}
		w.say(c.name, "starts reread", m.subject)
		return
	}
	m.serve = func() func() { return w.aheadFor(m) }
	w.say(c.name, "starts reread", m.subject, "of", strconv.Itoa(plan.Reach), "ahead of", w.owner(&plan.Mine.Claim).name)
}
