package core_test

import (
	"slices"
	"strconv"

	"github.com/coco/coco/sdk/store"
)

// model is a store with one queue. It keeps the contract of package store and promises no more: like
// etcd's, it gives a free key to the next claim.
type model struct {
	claims    []store.Claim
	lastToken int64
	expired   []store.LeaseID
	// changed hears of each change.
	changed func(store.Change)
}

func (m *model) read() store.Queue {
	return store.Queue{Claims: slices.Clone(m.claims), Horizon: m.lastToken}
}

func (m *model) readAhead(mine *store.Claim, n int) store.Ahead {
	place := slices.IndexFunc(m.claims, func(c store.Claim) bool { return c.Token == mine.Token })
	if place < 0 {
		return store.Ahead{Gone: true}
	}
	return store.Ahead{Claims: slices.Clone(m.claims[max(place-n, 0):place]), All: place <= n, Length: len(m.claims)}
}

func (m *model) has(c *store.Claim) bool {
	return slices.ContainsFunc(m.claims, func(other store.Claim) bool { return other.Token == c.Token })
}

// enqueue returns a zero placement if it has written nothing.
func (m *model) enqueue(c store.Claim, opts store.EnqueueOptions) (p store.Placement) {
	i := slices.IndexFunc(m.claims, func(other store.Claim) bool { return other.Ref() == c.Ref() })
	if i < 0 {
		if opts.IfEmpty && len(m.claims) > 0 || slices.Contains(m.expired, c.Lease) {
			return p
		}
		m.lastToken++
		i, c.Token, c.Key = len(m.claims), m.lastToken, m.freeKey()
		m.claims = append(m.claims, c)
		m.changed(store.Change{Joined: []store.Claim{c}, Horizon: m.lastToken})
	}
	p = store.Placement{Key: m.claims[i].Key, Token: m.claims[i].Token, First: i == 0, Length: len(m.claims)}
	if opts.Peek {
		p.Queue = new(m.read())
	}
	return p
}

func (m *model) freeKey() string {
	for n := 0; ; n++ {
		if key := strconv.Itoa(n); !slices.ContainsFunc(m.claims, func(c store.Claim) bool { return c.Key == key }) {
			return key
		}
	}
}

// remove takes out the claims that match, in one change.
func (m *model) remove(match func(*store.Claim) bool) {
	var left []string
	m.claims = slices.DeleteFunc(m.claims, func(c store.Claim) bool {
		if match(&c) {
			left = append(left, c.Key)
		}
		return match(&c)
	})
	if left != nil {
		m.changed(store.Change{Left: left, Horizon: m.lastToken})
	}
}
