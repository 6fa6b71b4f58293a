package redisstore_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/sdk/store"
)

func TestWatchingMembersCostsAHeartbeatNothingForEach(t *testing.T) {
	t.Parallel()
	const members = 50
	server := redisserver.Start(t)
	s := eagerStore(t, server.Admin)
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	for _, kind := range []store.Kind{store.KindGroup, store.KindPartitionSet} {
		r := store.Resource{Kind: kind, Name: "job"}
		for range members {
			join(t, grant(t, s, "member", time.Hour), store.Claim{Resource: r, ID: 1, Weight: 1})
		}
		watching.Go(func() { _ = s.WatchQueue(ctx, r, func(store.Change) {}) })
	}
	published := calls(t, server, "publish")
	reads, checks := calls(t, server, "lrange"), calls(t, server, "hget")
	testenv.Eventually(t, "four heartbeats", func() bool { return calls(t, server, "publish") >= published+4 })
	// A watch reads when it opens, and again when its subscription stands. A read checks each member's lease.
	reads, checks = calls(t, server, "lrange")-reads, calls(t, server, "hget")-checks
	if reads > 4 || checks > 4*members {
		t.Errorf("two quiet watches made %d reads, and checked %d leases", reads, checks)
	}
}
