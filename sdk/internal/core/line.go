package core

import (
	"cmp"
	"slices"
)

// line is some of this client's claims, in token order. It is worked off from the front, so a claim
// that has gone may stay in it for a while.
type line []*Claim

func (l line) search(token int64) (position int, found bool) {
	return slices.BinarySearchFunc(l, token, func(cl *Claim, token int64) int { return cmp.Compare(cl.Token, token) })
}

// insert adds a placed claim. At most live of the line's claims have not gone.
func (l *line) insert(cl *Claim, live int) {
	// The front may stand still for days, while waiters come and go behind it.
	if len(*l) > 2*live {
		*l = slices.DeleteFunc(*l, func(cl *Claim) bool { return cl.state == Gone })
	}
	i, _ := l.search(cl.Token)
	*l = slices.Insert(*l, i, cl)
}

// dropWhile takes claims off the front until done is false for one.
func (l *line) dropWhile(done func(*Claim) bool) {
	for len(*l) > 0 && done((*l)[0]) {
		(*l)[0], *l = nil, (*l)[1:]
	}
}
