package etcdstore

import (
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// slots hands out a lease's claim keys, and takes them back for reuse. Reuse is safe because
// every write is guarded: a put only creates, and a delete names the revision that it removes.
type slots struct {
	byClaim map[store.ClaimID]*slot
	pools   map[store.Resource]*pool
	// floor is a new pool's first number. It is above every retired key's.
	floor int
}

// pool is the slots in one queue. It goes when none of them is in use.
type pool struct {
	resource store.Resource
	queue    string
	free     []string
	made     int
	inUse    int
}

type slot struct {
	pool *pool
	key  string
	// token is zero until a put is known to have landed.
	token int64
	// on is the carrier that the claim is on, once it has a token.
	on *carrier
	// sent says that a put has gone out, and so may have landed.
	sent bool
	// unsettled is the latest put, while its outcome is not known. It links to earlier ones.
	unsettled *write
	retired   bool
}

// moveTo keeps the carriers' counts of keys. on is nil for a claim that has gone.
func (s *slot) moveTo(on *carrier) {
	if s.on != nil {
		s.on.keys--
	}
	if s.on = on; on != nil {
		on.keys++
	}
}

// stranded returns the keys of the claims that are on former carriers.
func (s *slots) stranded() (keys []string) {
	for _, own := range s.byClaim {
		if own.on != nil && own.on.former {
			keys = append(keys, own.key)
		}
	}
	return keys
}

func (s *slots) of(keys schema.Layout, c *store.Claim) *slot {
	if known := s.byClaim[c.ID]; known != nil {
		return known
	}
	if s.byClaim == nil {
		s.byClaim, s.pools = map[store.ClaimID]*slot{}, map[store.Resource]*pool{}
	}
	p := s.pools[c.Resource]
	if p == nil {
		p = &pool{resource: c.Resource, queue: keys.Queue(c.Resource), made: s.floor}
		s.pools[c.Resource] = p
	}
	p.inUse++
	taken := &slot{pool: p, key: p.nextKey(c.Lease)}
	s.byClaim[c.ID] = taken
	return taken
}

func (p *pool) nextKey(lease store.LeaseID) (key string) {
	if last := len(p.free) - 1; last >= 0 {
		key, p.free = p.free[last], p.free[:last]
		return key
	}
	p.made++
	return schema.ClaimKey(p.queue, lease, p.made-1)
}

func (s *slots) release(id store.ClaimID) {
	taken := s.byClaim[id]
	if taken == nil {
		return
	}
	delete(s.byClaim, id)
	taken.moveTo(nil)
	p := taken.pool
	if p.inUse--; p.inUse == 0 {
		delete(s.pools, p.resource)
	} else if !taken.retired {
		p.free = append(p.free, taken.key)
	}
}

// retire keeps a key from reuse, provided that the claim is known to have created it at revision.
func (s *slots) retire(id store.ClaimID, key string, revision int64) bool {
	own := s.byClaim[id]
	if own == nil || own.key != key || schema.RevisionOf(own.token) != revision {
		return false
	}
	own.retired, s.floor = true, max(s.floor, own.pool.made)
	return true
}
