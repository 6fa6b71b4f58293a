package core_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/coco/coco/sdk/internal/core"
	"github.com/coco/coco/sdk/store"
)

// world is several cores, a model store, and the messages between them. It plays the part of the SDK's
// shell. Nothing happens in it except by a command, so a list of commands replays it exactly.
type world struct {
	store    model
	clients  []*client
	claims   []*claim
	messages []*message
	leases   store.LeaseID
	// violation is the first broken rule.
	violation string
	// transcript is nil unless someone will read it.
	transcript *strings.Builder
}

type client struct {
	name string
	core *core.Queue
	// polls makes every change a Reset. A terse store says neither who is first nor who is in the queue.
	polls, terse bool
	lease        store.LeaseID
	// lostLeases have been given up by the client, and the store has yet to expire them.
	lostLeases []store.LeaseID
	plan       *core.Plan
	plans      int
	ticking    bool
	// departures are the placed claims that have begun to leave, in that order.
	departures []*claim
}

// claim is what the world knows of a claim from the commands and the effects, and not from the core's state.
type claim struct {
	*core.Claim
	name    string
	client  *client
	handOff bool
	// The claim has had these effects.
	granted, lost, leaving, settled bool
	// mayLose says that the core has been told to lose it, and abandoned that its removal was given up.
	fenced, mayLose, abandoned bool
	// deleted says that an operator took it out of the store, for which Coco promises no exclusion.
	deleted bool
}

func newWorld(transcript *strings.Builder) *world {
	w := &world{transcript: transcript}
	w.store.changed = w.notify
	return w
}

func (w *world) say(words ...string) {
	if w.transcript != nil {
		w.transcript.WriteString("  " + strings.Join(words, " ") + "\n")
	}
}

func (w *world) client(name string) *client {
	return w.clients[slices.IndexFunc(w.clients, func(c *client) bool { return c.name == name })]
}

func (w *world) claim(name string) *claim {
	return w.claims[slices.IndexFunc(w.claims, func(cl *claim) bool { return cl.name == name })]
}

// owner returns the claim whose write made c. Claim ids count through the whole world.
func (w *world) owner(c *store.Claim) *claim { return w.claims[c.ID-1] }

// run carries out the effects of one event.
func (w *world) run(c *client, effects []core.Effect) {
	for _, e := range effects {
		var cl *claim
		if e.Claim != nil {
			cl = w.owner(&e.Claim.Claim)
		}
		switch e.Action {
		case core.Grant:
			w.say(cl.name, "is granted")
			w.checkGrant(cl)
			cl.granted = true
		case core.Lose:
			w.say(cl.name, "is lost")
			w.checkLoss(cl)
			cl.lost = true
		case core.Remove:
			w.say(cl.name, "begins to leave")
			if cl.leaving = true; cl.Token != 0 {
				c.departures = append(c.departures, cl)
			}
			w.sendRemove(cl)
		case core.Settle:
			w.say(cl.name, "has settled")
			w.checkSettle(cl)
			cl.settled = true
		case core.Follow:
			w.follow(c, e.Plan)
		case core.ScheduleTick:
			w.require(!c.ticking, "effects", "%s asked for two ticks at once", c.name)
			c.ticking = true
		case core.ReportUnreadable:
		}
	}
}

// do runs one command, and then checks the rules. The commands are listed in testdata/README.md.
func (w *world) do(words ...string) {
	if w.transcript != nil {
		w.transcript.WriteString(strings.Join(words, " ") + "\n")
	}
	switch verb, args := words[0], words[1:]; verb {
	case "client":
		w.addClient(args[0], args[1:])
	case "acquire":
		w.acquire(args[0], args[1], args[2:])
	case "release", "withdraw":
		cl := w.claim(args[0])
		w.run(cl.client, cl.client.core.Leave(cl.Claim))
	case "fence":
		cl := w.claim(args[0])
		cl.fenced = true
		cl.client.core.Fence(cl.Claim)
	case "read":
		w.sendRead(w.claim(args[0]))
	case "evict":
		w.lose(w.claim(args[0]))
	case "delete":
		w.delete(args)
	case "cutoff":
		w.cutOff(w.client(args[0]))
	case "expire":
		w.expire(w.client(args[0]))
	case "audit":
		w.audit(w.client(args[0]))
	case "tick":
		c := w.client(args[0])
		c.ticking = false
		w.run(c, c.core.Tick(core.Linger, 2*core.Linger))
	case "deliver":
		w.deliverAll()
	case "finish":
		w.finish()
	default:
		w.handle(verb, args[0], args[1])
	}
	w.checkExclusion()
	w.checkProgress()
}

func (w *world) addClient(name string, flags []string) {
	w.leases++
	c := &client{name: name, lease: w.leases, polls: slices.Contains(flags, "polls"), terse: slices.Contains(flags, "terse")}
	config := core.Config{Notifies: !c.polls}
	for _, flag := range flags {
		if n, found := strings.CutPrefix(flag, "crowd="); found {
			config.Crowd = number(n)
		}
		if n, found := strings.CutPrefix(flag, "large="); found {
			config.LargeCrowd = number(n)
		}
		if n, found := strings.CutPrefix(flag, "lead="); found {
			config.MaxLead = number(n)
		}
	}
	c.core = core.New(config)
	w.clients = append(w.clients, c)
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(fmt.Sprintf("%q is no number", text))
	}
	return n
}

// acquire makes a claim for the client whose name is the claim's first letter in upper case.
func (w *world) acquire(name, demand string, flags []string) {
	c := w.client(strings.ToUpper(name[:1]))
	wanted := store.Claim{Resource: store.Resource{Kind: store.KindLock}, Lease: c.lease, ID: store.ClaimID(len(w.claims) + 1), Weight: 1}
	if weight, limit, found := strings.Cut(demand, "/"); found {
		wanted.Weight, wanted.Limit = number(weight), number(limit)
	} else if demand == "lock" {
		wanted.Limit = 1
	}
	cl := &claim{name: name, client: c, handOff: slices.Contains(flags, "handoff")}
	var write store.EnqueueOptions
	cl.Claim, write = c.core.Add(wanted, core.Options{NoWait: slices.Contains(flags, "nowait"), HandOff: cl.handOff})
	w.claims = append(w.claims, cl)
	w.sendWrite(cl, wanted, write)
}

func (w *world) lose(cl *claim) {
	cl.mayLose = true
	w.run(cl.client, cl.client.core.Lose(cl.Claim))
}

func (w *world) delete(names []string) {
	w.store.remove(func(c *store.Claim) bool {
		cl := w.owner(c)
		cl.deleted = cl.deleted || slices.Contains(names, cl.name)
		return slices.Contains(names, cl.name)
	})
}

// cutOff lets the client's deadline pass. The store expires the lease later, as the margin ensures.
func (w *world) cutOff(c *client) {
	for _, cl := range w.claims {
		if cl.Lease == c.lease {
			w.lose(cl)
		}
	}
	w.leases++
	c.lostLeases, c.lease = append(c.lostLeases, c.lease), w.leases
}

func (w *world) expire(c *client) {
	lease := c.lostLeases[0]
	c.lostLeases, w.store.expired = c.lostLeases[1:], append(w.store.expired, lease)
	w.store.remove(func(stored *store.Claim) bool { return stored.Lease == lease })
	for _, cl := range w.claims {
		if cl.Lease == lease {
			w.run(c, c.core.Forget(cl.Claim))
		}
	}
}

// audit removes the client's strays, and loses its claims that are missing.
func (w *world) audit(c *client) {
	w.store.remove(func(stored *store.Claim) bool {
		cl := w.owner(stored)
		return cl.client == c && (cl.State() == core.Gone || cl.Token != 0 && cl.Token != stored.Token)
	})
	for _, cl := range w.claims {
		if cl.client == c && cl.Token != 0 && !w.store.has(&cl.Claim.Claim) {
			w.lose(cl)
		}
	}
}

// finish lets everything run to its end with no further faults. Every waiter must then get its turn.
func (w *world) finish() {
	unsettled := func(cl *claim) bool { return !cl.settled }
	busy := func(c *client) bool { return !c.core.Unused() || c.ticking }
	for range 5 * (len(w.claims) + 1) {
		w.deliverAll()
		if len(w.store.claims) == 0 && !slices.ContainsFunc(w.claims, unsettled) && !slices.ContainsFunc(w.clients, busy) {
			return
		}
		for _, cl := range w.claims {
			if cl.granted && !cl.leaving {
				w.run(cl.client, cl.client.core.Leave(cl.Claim))
			}
		}
		for _, c := range w.clients {
			for len(c.lostLeases) > 0 {
				w.expire(c)
			}
			if w.audit(c); c.ticking {
				c.ticking = false
				w.run(c, c.core.Tick(core.Linger, 2*core.Linger))
			}
		}
		w.checkExclusion()
	}
	w.require(false, "progress", "the queue did not drain")
}
