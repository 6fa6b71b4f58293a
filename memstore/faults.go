package memstore

import "github.com/coco/coco/sdk/store"

// Lose makes the holders of a resource lose it, as when an operator evicts them. Each is told at
// once, on another goroutine, and keeps its claim until it releases or its margin ends. Lose
// returns the number of holders.
func (s *Store) Lose(kind store.Kind, name string) int {
	return s.strikeHolders(kind, name, func(l *lease, c store.Claim) {
		l.evictions = append(l.evictions, store.Eviction{Claim: c.Ref(), Reason: "memstore.Lose"})
		s.wakeLocked(topic{evictions: l.id})
	})
}

// TakeAway removes the claims of a resource's holders and sends no notice. Others can enter while
// the holders work on, as after a long freeze, so this is the test of fencing. The holders find out
// by their next renewal. TakeAway returns the number of holders.
func (s *Store) TakeAway(kind store.Kind, name string) int {
	return s.strikeHolders(kind, name, func(l *lease, c store.Claim) { s.removeLocked(l.claims[c.ID]) })
}

// Revoke ends the leases of a resource's holders and sends no notice. It is [Store.TakeAway] for
// everything that their clients hold or wait for on those leases. It returns the number of holders.
func (s *Store) Revoke(kind store.Kind, name string) int {
	return s.strikeHolders(kind, name, func(l *lease, _ store.Claim) { s.leaseExpiries.expire(l.expiry) })
}

// strikeHolders calls strike for each holder, with s.mu held. It works while the store is offline.
func (s *Store) strikeHolders(kind store.Kind, name string, strike func(*lease, store.Claim)) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expireDueLocked()
	claims := s.snapshotLocked(store.Resource{Kind: kind, Name: name}).Claims
	holders := claims[:store.Admitted(claims)]
	for _, c := range holders {
		if l := s.leases[c.Lease]; l != nil {
			strike(l, c)
		}
	}
	return len(holders)
}

// GoOffline makes every call fail with [ErrOffline], and ends every watch, until [Store.GoOnline].
// Leases and latches go on expiring meanwhile.
func (s *Store) GoOffline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offline = true
	for t := range s.watchers {
		s.wakeLocked(t)
	}
}

// GoOnline undoes [Store.GoOffline].
func (s *Store) GoOnline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offline = false
}
