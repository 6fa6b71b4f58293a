package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

const (
	// claimsPerTxn is about how many claims one transaction reads from the history.
	claimsPerTxn = 20_000
	// A transaction that takes longer than slowHistoryRead is taken to have had too many reads. The size of its
	// answer is not enough to go by, because etcd also walks the deleted keys of a range.
	slowHistoryRead = time.Second
)

// streak is losses whose markers were deleted in consecutive revisions, as in a mass expiry. Nothing else happened
// between them, so one read of the queues, from before the first, shows the claims of them all.
type streak []*pastLoss

// streaksOf groups losses that are sorted by lastAlive, and returns the latest streak first. It leaves out the
// losses whose lastAlive is not known.
func streaksOf(losses []*pastLoss) (streaks []streak) {
	known := slices.DeleteFunc(slices.Clone(losses), func(l *pastLoss) bool { return l.lastAlive == 0 })
	for _, run := range slices.Backward(splitRuns(known, func(a, b *pastLoss) bool { return b.lastAlive-a.lastAlive <= 1 })) {
		streaks = append(streaks, run)
	}
	return streaks
}

// findLostClaims reports the losses as it learns what they held and awaited. It reads every queue at
// the last revision that had the marker. A lease's claims may go in many later revisions, but none goes
// before its marker.
func (p *pastSearch) findLostClaims(ctx context.Context, losses []*pastLoss, report func([]*pastLoss)) error {
	from := string(p.keys) + schema.QueueDir
	end := clientv3.GetPrefixRangeEnd(from)
	// The number of reads in a transaction follows the size of the last answers, and the time that they took.
	streaks, size := streaksOf(losses), p.claims
	for width := 8; len(streaks) > 0; {
		width = min(width, max(claimsPerTxn/(size+1), 1), historyReaders*conn.DefaultMaxOps)
		some := streaks[:min(width, len(streaks))]
		streaks = streaks[len(some):]
		reads := make([]clientv3.Op, len(some))
		for i, s := range some {
			reads[i] = clientv3.OpGet(from, clientv3.WithRange(end), clientv3.WithRev(s[0].lastAlive), clientv3.WithLimit(int64(2*claimsPerTxn/width)))
		}
		began := time.Now()
		answers, err := p.past.readAll(ctx, reads)
		if err != nil {
			return err
		}
		if time.Since(began) < slowHistoryRead {
			width *= 4
		} else {
			width = max(width/2, 1)
		}
		size = 0
		for i, s := range some {
			if answers[i] == nil {
				continue
			}
			size = max(size, int(answers[i].Count))
			if err := p.readStreak(ctx, s, answers[i], end); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
				return err
			}
		}
		report(slices.Concat(some...))
	}
	return nil
}

// readStreak goes through the queues from their first page to the key end.
func (p *pastSearch) readStreak(ctx context.Context, s streak, first *clientv3.GetResponse, end string) error {
	order := make(map[store.LeaseID]int, len(s))
	for i, loss := range s {
		order[loss.ID] = i
	}
	isLost := func(kv *mvccpb.KeyValue) bool {
		_, lost := order[schema.LeaseOf(kv)]
		return lost
	}
	var (
		resource store.Resource
		queue    []*mvccpb.KeyValue
	)
	finishQueue := func() {
		if slices.ContainsFunc(queue, isLost) {
			s.replay(schema.DecodeQueue(resource, queue, s[0].lastAlive).Claims, order)
		}
		queue = queue[:0]
	}
	// A queue's keys are adjacent, so one queue at a time is decoded.
	visit := func(page *clientv3.GetResponse) {
		for _, kv := range page.Kvs {
			if next, ok := p.keys.ResourceOf(string(kv.Key)); ok {
				if next != resource {
					finishQueue()
				}
				resource, queue = next, append(queue, kv)
			}
		}
	}
	var err error
	if visit(first); first.More {
		err = p.scan(ctx, string(first.Kvs[len(first.Kvs)-1].Key)+"\x00", end, s[0].lastAlive, visit)
	}
	finishQueue()
	for _, loss := range s {
		if loss.ClaimsKnown = err == nil; err != nil {
			loss.Held, loss.Awaited = nil, nil
		}
	}
	return err
}

// replay takes the streak's leases out of one queue in the order in which they ended, and gives each loss its
// claims as they stood at that moment. If A held and B waited, and A ended just before B, then B held too.
func (s streak) replay(queue []store.Claim, order map[store.LeaseID]int) {
	places := map[int][]int{}
	for i := range queue {
		if n, lost := order[queue[i].Lease]; lost {
			places[n] = append(places[n], i)
		}
	}
	// Each claim before next has been admitted or has gone, and load has those that are admitted.
	var load store.Load
	gone, next := make([]bool, len(queue)), 0
	for _, n := range slices.Sorted(maps.Keys(places)) {
		for ; next < len(queue) && (gone[next] || load.Admits(&queue[next])); next++ {
			if !gone[next] {
				load.Add(&queue[next])
			}
		}
		for _, i := range places[n] {
			c := &queue[i]
			if gone[i] = true; i < next {
				load.Remove(c)
				s[n].Held = append(s[n].Held, *c)
			} else {
				s[n].Awaited = append(s[n].Awaited, *c)
			}
		}
	}
}
