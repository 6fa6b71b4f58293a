package core

import (
	"cmp"
	"slices"

	"github.com/coco/coco/sdk/store"
)

// Reading is a queue as the store had it at one moment. It never changes, so callers may share it.
type Reading struct {
	store.Queue
	// Holders counts the claims at the front that the rule admits.
	Holders int
}

// NewReading applies the rule to q.
func NewReading(q store.Queue) *Reading { return &Reading{q, store.Admitted(q.Claims)} }

// position counts the claims with a lower token.
func (r *Reading) position(token int64) int {
	i, _ := slices.BinarySearchFunc(r.Claims, token, func(c store.Claim, token int64) int { return cmp.Compare(c.Token, token) })
	return i
}

// Before returns the part of the queue that is ahead of c, which is all of it if c has no token yet.
func (r *Reading) Before(c *store.Claim) *Reading {
	if c.Token == 0 {
		return r
	}
	n := r.position(c.Token)
	return &Reading{store.Queue{Claims: r.Claims[:n], Horizon: r.Horizon}, min(r.Holders, n)}
}

// Backward yields the claims from the last to the first, each with whether it is admitted.
func (r *Reading) Backward(yield func(*store.Claim, bool) bool) {
	for i := len(r.Claims) - 1; i >= 0 && yield(&r.Claims[i], i < r.Holders); {
		i--
	}
}

// HasRoom reports whether c would be admitted if it joined now.
func (r *Reading) HasRoom(c *store.Claim) bool {
	var load store.Load
	for i := range r.Holders {
		load.Add(&r.Claims[i])
	}
	return r.Holders == len(r.Claims) && load.Admits(c)
}

func (r *Reading) verdict(cl *Claim) verdict {
	if r.Horizon < cl.Token {
		return unknown
	}
	// Only an unreadable record can share a token with a claim.
	for i := r.position(cl.Token); i < len(r.Claims) && r.Claims[i].Token == cl.Token; i++ {
		if sameClaim(&r.Claims[i], &cl.Claim) {
			if i < r.Holders {
				return admitted
			}
			return behind
		}
	}
	return absent
}
