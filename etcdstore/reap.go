package etcdstore

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

// reapPoll is the pause between two checks of an etcd lease that is about to expire.
const reapPoll = 200 * time.Millisecond

// etcd reports the time that a lease has left in whole seconds, rounded toward zero. So 0 may be
// before or after its expiry, and only a negative number proves that it has expired.
const (
	expiredTTL    = -1
	lastSecondTTL = 0
)

// Reap implements [store.Reaper]. etcd ends expired leases at about 1,000 a second, oldest first, but it carries
// out a client's revoke at once.
//
// The lease lives as long as its marker does, so the marker's carrier is checked first. It is revoked only if it
// has expired, which is what etcd itself would do. Other carriers are touched only after the marker has been seen
// to be gone, because until then the owner may be alive and have moved its keys.
func (s *Store) Reap(ctx context.Context, lease store.LeaseID, claims []store.Claim) (time.Duration, error) {
	marker, err := s.etcd.Read(ctx, s.keys.Marker(lease))
	if err != nil {
		return 0, s.etcd.WrapError(err)
	}
	term := marker.Header.GetRaftTerm()
	if len(marker.Kvs) > 0 {
		wait, err := s.revokeAt(ctx, clientv3.LeaseID(marker.Kvs[0].Lease), expiredTTL, term)
		if err != nil || wait > 0 {
			return wait, err
		}
	}

	keys := []string{s.keys.Marker(lease)}
	for i := range claims {
		keys = append(keys, claims[i].Key)
	}
	kvs, err := s.etcd.GetAll(ctx, keys...)
	if err != nil || kvs[0] != nil {
		return time.Second, err
	}
	var carriers []clientv3.LeaseID
	for _, kv := range kvs[1:] {
		if kv != nil && schema.LeaseOf(kv) == lease {
			carriers = append(carriers, clientv3.LeaseID(kv.Lease))
		}
	}
	slices.Sort(carriers)
	carriers = slices.Compact(carriers)

	// No renewal succeeds without the marker. But if an operator removed that, the owner's work may
	// still be stopping, so its carriers are left to run into their last second.
	waits := make([]time.Duration, len(carriers))
	err = conn.EachAtOnce(ctx, len(carriers), func(ctx context.Context, i int) (err error) {
		waits[i], err = s.revokeAt(ctx, carriers[i], lastSecondTTL, term)
		return err
	})
	if waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait == 0 }); len(waits) > 0 {
		return slices.Min(waits), err
	}
	if err != nil {
		return 0, err
	}
	return 0, store.ErrNoLease
}

// revokeAt revokes an etcd lease if its reported time has fallen to ttl. It returns zero if the etcd lease has
// ended, and otherwise how long to wait. It ignores an answer from a raft term before term, because a deposed
// leader has not heard the renewals that its successor has.
func (s *Store) revokeAt(ctx context.Context, id clientv3.LeaseID, ttl int64, term uint64) (time.Duration, error) {
	life, err := s.etcd.TimeToLive(ctx, id)
	switch {
	case err != nil:
		return 0, s.etcd.WrapError(err)
	case life.GetRaftTerm() < term:
		return reapPoll, nil
	case life.GrantedTTL == 0:
		return 0, nil
	case life.TTL <= ttl:
		return 0, s.etcd.Revoke(ctx, id)
	case life.TTL == lastSecondTTL:
		return reapPoll, nil
	}
	return time.Duration(life.TTL-ttl) * time.Second, nil
}
