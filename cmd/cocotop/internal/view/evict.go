package view

import (
	"errors"

	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

// MaxReason is the most characters that an operator's reason may have.
const MaxReason = 256

// EvictionPlan says what evicting c would do now. The claim may be from an earlier snapshot.
func (s *Scene) EvictionPlan(c *watch.Claim, force bool) []Line {
	title, effect := Say(Strong, "Ask %s to give up %s?", s.who(c), c.Resource), Say(Plain, "Its context ends with ErrLost, and its release frees the claim.")
	if force {
		title = Say(Bad, "Force %s out of %s?", s.who(c), c.Resource)
		effect = Say(Warn, "The claim goes at once, though its work may still be running. Only fencing protects the data.")
	}
	r := s.Resource(c.Resource)
	if r == nil || r.Find(&c.Claim) == nil {
		return []Line{title, Say(Warn, "That claim (token %d) has gone, so nothing would be evicted.", c.Token)}
	}
	c = r.Find(&c.Claim)
	facts := Say(Plain, "waiting for %s", Duration(s.Age(c.Queued)))
	if c.Holds() {
		facts = Say(Plain, "held for %s", s.heldFor(c.Granted))
	}
	facts = Join(" · ", Say(Plain, "Token %d", c.Token), facts)
	if c.Note != "" {
		facts = Join(" · ", facts, Word(Plain, c.Note))
	}
	next := Say(Plain, "Nobody takes over.")
	if successors := r.Successors(c); len(successors) > 0 {
		next = Say(Plain, "Takes over: %s.", s.whoAll(successors))
	} else if c.Resource.Kind == store.KindPartition {
		next = Say(Plain, "Nobody else waits for it. Its member takes it again if it is still to have it.")
	} else if r.Set != nil {
		next = Say(Plain, "Its partitions are shared out, and then it joins again.")
	}
	return []Line{title, next, facts, effect}
}

// EvictionOutcome says how an eviction went.
func (s *Scene) EvictionOutcome(c *watch.Claim, force bool, err error) Line {
	switch {
	case errors.Is(err, store.ErrNoClaim):
		return Say(Warn, "nothing was evicted: the claim with token %d on %s had gone", c.Token, c.Resource)
	case errors.Is(err, store.ErrRefused):
		return Say(Bad, "cannot evict from %s: %v", c.Resource, err)
	case err != nil:
		return Say(Bad, "the eviction from %s may or may not have happened: %v", c.Resource, err)
	case force:
		return Say(Good, "removed the claim of %s on %s", s.who(c), c.Resource)
	}
	return Say(Good, "asked %s to give up %s", s.who(c), c.Resource)
}
