package store

import "slices"

// Admitted returns how many claims at the front of a queue hold the resource.
//
// This is Coco's one rule: a claim is admitted when its weight plus the weights ahead of it
// fits the smallest limit among them. Claims only ever leave from ahead, so an admitted
// claim stays admitted, and none is admitted behind one that is not. The claims of a latch
// are never admitted: see [Kind.CanHold].
func Admitted(claims []Claim) int {
	var load Load
	for i := range claims {
		if !load.Admits(&claims[i]) {
			return i
		}
		load.Add(&claims[i])
	}
	return len(claims)
}

// Load is a set of claims as the rule sees it, for applying the rule one change at a time.
// The zero value is empty.
type Load struct {
	weight int64
	limits []limitCount
}

type limitCount struct{ limit, claims int }

// Admits reports whether c is admitted with exactly these claims ahead of it.
func (l *Load) Admits(c *Claim) bool {
	weight, limit := demand(c)
	total := l.weight + int64(weight)
	fits := func(limit int) bool { return limit == NoLimit || total <= int64(limit) }
	for _, ahead := range l.limits {
		if !fits(ahead.limit) {
			return false
		}
	}
	return fits(limit) && c.Resource.Kind.CanHold()
}

// Add puts c in the set.
func (l *Load) Add(c *Claim) { l.change(c, 1) }

// Remove takes out a claim that was added.
func (l *Load) Remove(c *Claim) { l.change(c, -1) }

func (l *Load) change(c *Claim, by int) {
	weight, limit := demand(c)
	l.weight += int64(by * weight)
	i := slices.IndexFunc(l.limits, func(lc limitCount) bool { return lc.limit == limit })
	if i < 0 {
		l.limits = append(l.limits, limitCount{limit, by})
	} else if l.limits[i].claims += by; l.limits[i].claims == 0 {
		l.limits = slices.Delete(l.limits, i, i+1)
	}
}

// Exclusive reports whether c is admitted only at the very front of its queue.
func (c *Claim) Exclusive() bool {
	weight, limit := demand(c)
	return limit != NoLimit && weight >= limit
}

// demand assumes the worst of a claim that cannot be read: that it needs to be alone.
func demand(c *Claim) (weight, limit int) {
	if c.Unreadable {
		return 1, 1
	}
	return c.Weight, c.Limit
}
