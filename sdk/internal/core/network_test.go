package core_test

import (
	"slices"
	"strconv"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// message is one request of a client, with the copies of it and the replies to it that are in flight.
// It is named by a kind and a subject, such as "write a1" or "mirror A.1".
type message struct {
	kind, subject string
	client        *client
	// plan is set if it carries out a plan.
	plan *core.Plan
	// copies counts the requests that have yet to reach the store.
	copies int
	// ready, unless it is nil, says whether the store can answer yet. Serve has it do so.
	ready func() bool
	serve func() (reply func())
	// replies reach the client oldest first.
	replies []func()
	// giveUp is what the client does when it stops trying.
	giveUp func()
	// open says that the store adds a reply for each change, and stalled that it has silently stopped.
	open, stalled bool
}

func (w *world) send(m *message) {
	m.copies = 1
	w.messages = append(w.messages, m)
}

func (m *message) servable() bool { return m.copies > 0 && (m.ready == nil || m.ready()) }

func (m *message) deliverable() bool { return m.servable() || len(m.replies) > 0 }

// handle runs a command on one message.
func (w *world) handle(verb, kind, subject string) {
	m := w.messages[slices.IndexFunc(w.messages, func(m *message) bool { return m.kind == kind && m.subject == subject })]
	switch verb {
	case "serve":
		w.serve(m)
	case "reply":
		w.reply(m)
	case "double":
		m.copies++
	case "drop":
		// The client hears nothing in time, and sends the request again.
		m.replies, m.open, m.stalled, m.copies = nil, false, false, max(m.copies, 1)
	case "stall":
		m.replies, m.open, m.stalled, m.copies = nil, false, true, 0
	case "abandon":
		m.replies, m.open = nil, false
		m.giveUp()
	default:
		panic("there is no command " + verb)
	}
	w.prune()
}

func (w *world) prune() {
	w.messages = slices.DeleteFunc(w.messages, func(m *message) bool {
		return m.copies == 0 && len(m.replies) == 0 && (!m.open && !m.stalled || m.plan != m.client.plan)
	})
}

func (w *world) serve(m *message) {
	if !m.servable() {
		panic("the store cannot serve " + m.kind + " " + m.subject)
	}
	m.copies--
	reply := m.serve()
	m.replies = append(m.replies, reply)
}

func (w *world) reply(m *message) {
	reply := m.replies[0]
	m.replies = m.replies[1:]
	reply()
}

// deliverAll delivers messages, oldest first, until none is left that can be.
func (w *world) deliverAll() {
	for range 10_000 {
		i := slices.IndexFunc(w.messages, (*message).deliverable)
		if i < 0 {
			return
		}
		if m := w.messages[i]; len(m.replies) > 0 {
			w.reply(m)
		} else {
			w.serve(m)
		}
		w.prune()
		w.checkExclusion()
	}
	w.require(false, "progress", "the messages do not end")
}

func (w *world) sendWrite(cl *claim, wanted store.Claim, opts store.EnqueueOptions) {
	c := cl.client
	w.send(&message{kind: "write", subject: cl.name, client: c,
		giveUp: func() {
			if cl.State() == core.Placing {
				w.run(c, c.core.Leave(cl.Claim))
			}
		},
		serve: func() func() {
			placed := w.store.enqueue(wanted, opts)
			if c.terse {
				placed.First, placed.Queue, placed.Length = false, nil, 0
			}
			return func() {
				if placed.Token != 0 {
					w.run(c, c.core.Placed(cl.Claim, placed))
				} else if cl.State() == core.Placing {
					w.run(c, c.core.Forget(cl.Claim))
				}
			}
		},
	})
}

func (w *world) sendRemove(cl *claim) {
	c := cl.client
	w.send(&message{kind: "remove", subject: cl.name, client: c,
		giveUp: func() {
			cl.abandoned = true
			w.run(c, c.core.Forget(cl.Claim))
		},
		serve: func() func() {
			w.store.remove(func(stored *store.Claim) bool {
				return stored.Ref() == cl.Ref() && (cl.Token == 0 || cl.Token == stored.Token)
			})
			return func() { w.run(c, c.core.Removed(cl.Claim)) }
		},
	})
}

func (w *world) sendRead(cl *claim) {
	c := cl.client
	w.send(&message{kind: "read", subject: cl.name, client: c, giveUp: func() {}, serve: func() func() {
		read := core.NewReading(w.store.read())
		return func() { w.run(c, c.core.Read(cl.Claim, read)) }
	}})
}

// follow starts a plan. Replies to the earlier one that are on their way still arrive.
func (w *world) follow(c *client, plan *core.Plan) {
	for _, m := range w.messages {
		if m.client == c && m.plan != nil {
			m.copies, m.open = 0, false
		}
	}
	if c.plan = plan; plan.Mode == core.Idle {
		w.say(c.name, "follows nothing")
		return
	}
	c.plans++
	m := &message{subject: c.name + "." + strconv.Itoa(c.plans), client: c, plan: plan}
	m.giveUp = func() { w.run(c, c.core.Broke(plan)) }
	switch plan.Mode {
	case core.Mirror:
		m.kind, m.serve = "mirror", func() func() {
			m.open = true
			return w.changeFor(m, store.Change{Reset: true})
		}
		w.say(c.name, "starts mirror", m.subject)
	case core.AwaitTurn:
		w.awaitTurn(m)
	default:
		w.reread(m)
	}
	w.send(m)
}

func (w *world) notify(change store.Change) {
	for _, m := range w.messages {
		switch {
		case !m.open:
		case m.plan.Mode == core.Mirror:
			m.replies = append(m.replies, w.changeFor(m, change))
		case change.Left != nil:
			m.replies = append(m.replies, w.aheadFor(m))
		}
	}
}

func (w *world) changeFor(m *message, change store.Change) (reply func()) {
	if change.Reset || m.client.polls {
		read := w.store.read()
		change = store.Change{Reset: true, Joined: read.Claims, Horizon: read.Horizon}
	}
	return func() {
		effects := m.client.core.Changed(m.plan, change)
		w.run(m.client, effects)
		w.checkChange(effects)
	}
}
