package leasing

import (
	"iter"
	"maps"
	"time"

	"github.com/coco/coco/sdk/store"
)

// A lease is audited whole unless it has more than fewClaims, and more than claimsPerQueue for each
// queue that would be read instead.
const (
	fewClaims      = 64
	claimsPerQueue = 4
)

// Suspects are the queues in which a late write may still leave a stray claim. The zero value has
// none. It is not safe for concurrent use.
type Suspects struct {
	// until has at most fewClaims queues. Past that, every queue is suspect until everywhereUntil.
	until           map[store.Resource]time.Time
	everywhereUntil time.Time
}

// Add makes r a suspect for this long.
func (s *Suspects) Add(r store.Resource, life time.Duration) {
	until := time.Now().Add(life)
	switch known, listed := s.until[r]; {
	case !listed && len(s.until) >= fewClaims:
		if until.After(s.everywhereUntil) {
			s.everywhereUntil = until
		}
	case s.until == nil:
		s.until = map[store.Resource]time.Time{r: until}
	case until.After(known):
		s.until[r] = until
	}
}

// Prune drops the queues that are suspect no longer.
func (s *Suspects) Prune() {
	now := time.Now()
	maps.DeleteFunc(s.until, func(_ store.Resource, until time.Time) bool { return now.After(until) })
}

// Scope returns the [Audit.Scope] of a lease with this many claims: the suspects and the needed queues,
// or nil if it is cheaper to list the whole lease.
func (s *Suspects) Scope(claims int, needed iter.Seq[store.Resource]) map[store.Resource]bool {
	if claims <= fewClaims || time.Now().Before(s.everywhereUntil) {
		return nil
	}
	scope := map[store.Resource]bool{}
	for _, queues := range []iter.Seq[store.Resource]{maps.Keys(s.until), needed} {
		for r := range queues {
			if scope[r] = true; claimsPerQueue*len(scope) >= claims {
				return nil
			}
		}
	}
	return scope
}
