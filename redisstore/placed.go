package redisstore

import (
	"sync"

	"github.com/coco/coco/sdk/store"
)

// placedClaims has the records of the claims that a lease is known to have queued, until their first
// removal is sent. Only that removal takes such a claim out of a live lease's hash. So if it finds the
// claim gone from there, a copy of it has succeeded.
type placedClaims struct {
	mu   sync.Mutex
	byID map[store.ClaimID]placedClaim
}

type placedClaim struct {
	token  int64
	record string
}

func (p *placedClaims) add(id store.ClaimID, token int64, record string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byID[id] = placedClaim{token, record}
}

// take returns the record once. A token of zero matches any.
func (p *placedClaims) take(id store.ClaimID, token int64) (record string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, ok := p.byID[id]
	if !ok || token != 0 && token != c.token {
		return "", false
	}
	delete(p.byID, id)
	return c.record, true
}
