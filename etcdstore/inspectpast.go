package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/sdk/store"
)

const (
	// maxRecalledGrants is how many of the oldest claims get a read of their own.
	maxRecalledGrants = 256
	// maxRecalledQueue is the longest past queue that is read to date a grant.
	maxRecalledQueue = 256
	// claimsPerStretch is about how many claims are read to find one that was lost.
	claimsPerStretch = 256
	// recallers is how many losses are looked up at a time.
	recallers = 4
)

// recollection searches etcd's history, as far as it is not compacted, for what happened
// before an inspection began.
type recollection struct {
	store    *Store
	revision int64
	oldest   []store.Claim
	losses   []pastLoss
	// borders cut the queues' keys into stretches, and cut no queue. The first and the last enclose them all.
	borders []string
}

type pastLoss struct {
	store.Loss
	client clientEntry
}

func newRecollection(s *Store, revision int64, reset *store.Update, records *recordDecoder) *recollection {
	r := &recollection{store: s, revision: revision, oldest: oldestHolders(reset.Claims.Put)}
	queues := string(s.keys) + queueDir
	r.borders = []string{queues}
	for i := claimsPerStretch; i < len(reset.Claims.Put); i += claimsPerStretch {
		r.borders = append(r.borders, s.keys.queue(reset.Claims.Put[i].Resource))
	}
	r.borders = append(slices.Compact(r.borders), clientv3.GetPrefixRangeEnd(queues))
	for _, loss := range reset.Losses.Put {
		r.losses = append(r.losses, pastLoss{loss, records.clients[loss.ID]})
	}
	slices.SortFunc(r.losses, func(a, b pastLoss) int { return cmp.Compare(b.client.created, a.client.created) })
	return r
}

// oldestHolders puts claims that were read in key order into queue order.
func oldestHolders(claims []store.Claim) []store.Claim {
	var holders []*store.Claim
	for len(claims) > 0 {
		end := 1
		for end < len(claims) && claims[end].Resource == claims[0].Resource {
			end++
		}
		queue := claims[:end]
		slices.SortStableFunc(queue, byToken)
		for i := range store.Admitted(queue) {
			if c := &queue[i]; !c.Unreadable && c.Resource.Kind != store.KindLatch {
				holders = append(holders, c)
			}
		}
		claims = claims[end:]
	}
	slices.SortFunc(holders, func(a, b *store.Claim) int { return cmp.Compare(a.Token, b.Token) })
	oldest := make([]store.Claim, min(len(holders), maxRecalledGrants))
	for i := range oldest {
		oldest[i] = *holders[i]
	}
	return oldest
}

func (r *recollection) run(ctx context.Context, updates chan<- store.Update) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	send := func(u store.Update, err error) {
		if err != nil {
			fail(err)
			return
		}
		select {
		case updates <- u:
		case <-ctx.Done():
		}
	}
	var searching sync.WaitGroup
	searching.Go(func() {
		granted, err := r.recallGrants(ctx)
		send(store.Update{Recalling: true, Granted: granted}, err)
	})
	for first := range recallers {
		searching.Go(func() {
			for i := first; i < len(r.losses) && ctx.Err() == nil; i += recallers {
				loss, err := r.recallLoss(ctx, r.losses[i])
				send(store.Update{Recalling: true, Losses: store.Delta[store.LeaseID, store.Loss]{Put: []store.Loss{loss}}}, err)
			}
		})
	}
	searching.Wait()
	send(store.Update{}, context.Cause(ctx))
	return context.Cause(ctx)
}

// recallGrants finds the holders that never had to wait. etcd keeps no times, so it cannot
// say when the others were admitted.
func (r *recollection) recallGrants(ctx context.Context) ([]store.Granted, error) {
	var granted []store.Granted
	for _, c := range r.oldest {
		born := revisionOf(c.Token)
		then, err := r.store.inspectGet(ctx, r.store.keys.queue(c.Resource),
			clientv3.WithPrefix(), clientv3.WithRev(born), clientv3.WithLimit(maxRecalledQueue))
		if errors.Is(err, rpctypes.ErrCompacted) {
			continue
		} else if err != nil {
			return nil, err
		}
		queue := decodeQueue(c.Resource, then.Kvs, born).Claims
		if !then.More && slices.ContainsFunc(queue[:store.Admitted(queue)], func(h store.Claim) bool { return h.Key == c.Key }) {
			granted = append(granted, store.Granted{Resource: c.Resource, Token: c.Token, At: c.Since})
		}
	}
	return granted, nil
}

func (r *recollection) recallLoss(ctx context.Context, past pastLoss) (store.Loss, error) {
	loss := past.Loss
	if err := r.dateLoss(ctx, &loss, past.client.keeper); err != nil {
		return loss, err
	}
	lastAlive, err := r.lastAlive(ctx, loss.ID, past.client.created)
	if err == nil {
		found := loss
		if err = r.findLostClaims(ctx, &found, lastAlive, r.borders); err == nil {
			found.ClaimsKnown = true
			return found, nil
		}
	}
	if errors.Is(err, rpctypes.ErrCompacted) {
		return loss, nil
	}
	return loss, err
}

// dateLoss uses the lease that keeps the client's record, which a live client refreshes at a
// known interval. A new etcd leader refreshes it too, so it gives only the later bound.
func (r *recollection) dateLoss(ctx context.Context, loss *store.Loss, keeper store.LeaseID) error {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	life, err := r.store.client.TimeToLive(ctx, clientv3.LeaseID(keeper))
	if err != nil {
		return err
	}
	refreshed := time.Now().Add(-time.Duration(life.GrantedTTL-life.TTL) * time.Second)
	if latest := refreshed.Add(recordRefresh + 2*loss.TTL); life.TTL >= 0 && latest.Before(loss.NotAfter) {
		loss.NotAfter = latest
	}
	loss.NotBefore = loss.Started
	return nil
}

// lastAlive finds the last revision that has the lease's marker. Compaction hides the marker
// too, so only a revision at which it was really read counts.
func (r *recollection) lastAlive(ctx context.Context, id store.LeaseID, created int64) (int64, error) {
	var alive int64
	for low, high := created, r.revision; low < high; {
		middle := low + (high-low)/2
		marker, err := r.store.inspectGet(ctx, r.store.keys.marker(id), clientv3.WithRev(middle), clientv3.WithCountOnly())
		switch {
		case errors.Is(err, rpctypes.ErrCompacted):
			low, alive = middle+1, 0
		case err != nil:
			return 0, err
		case marker.Count > 0:
			low, alive = middle+1, middle
		default:
			high = middle
		}
	}
	if alive == 0 {
		return 0, rpctypes.ErrCompacted
	}
	return alive, nil
}

// findLostClaims halves its way to the stretches whose count fell when the lease went, in a
// revision that only deletes. etcd counts from memory, so a loss does not cost a read of the whole store.
func (r *recollection) findLostClaims(ctx context.Context, loss *store.Loss, lastAlive int64, borders []string) error {
	from, to := borders[0], borders[len(borders)-1]
	if len(borders) == 2 {
		return r.readLostClaims(ctx, loss, lastAlive, from, to)
	}
	var counts [2]int64
	for i := range counts {
		response, err := r.store.inspectGet(ctx, from, clientv3.WithRange(to), clientv3.WithRev(lastAlive+int64(i)), clientv3.WithCountOnly())
		if err != nil {
			return err
		}
		counts[i] = response.Count
	}
	middle, wanted := len(borders)/2, len(loss.Held)+len(loss.Awaited)+int(counts[0]-counts[1])
	for _, half := range [][]string{borders[:middle+1], borders[middle:]} {
		if len(loss.Held)+len(loss.Awaited) >= wanted {
			break
		}
		if err := r.findLostClaims(ctx, loss, lastAlive, half); err != nil {
			return err
		}
	}
	return nil
}

func (r *recollection) readLostClaims(ctx context.Context, loss *store.Loss, revision int64, from, to string) error {
	var (
		resource store.Resource
		queue    []*mvccpb.KeyValue
	)
	judge := func() {
		if slices.ContainsFunc(queue, func(kv *mvccpb.KeyValue) bool { return leaseOf(kv) == loss.ID }) {
			claims := decodeQueue(resource, queue, revision).Claims
			holders := store.Admitted(claims)
			for i, c := range claims {
				switch {
				case c.Lease != loss.ID:
				case i < holders && resource.Kind != store.KindLatch:
					loss.Held = append(loss.Held, c)
				default:
					loss.Awaited = append(loss.Awaited, c)
				}
			}
		}
		queue = queue[:0]
	}
	// A queue's keys are adjacent, so one queue at a time is in memory.
	err := r.store.scan(ctx, from, to, revision, func(page *clientv3.GetResponse) {
		for _, kv := range page.Kvs {
			if next, ok := r.store.keys.resourceOf(string(kv.Key)); ok {
				if next != resource {
					judge()
				}
				resource, queue = next, append(queue, kv)
			}
		}
	})
	judge()
	return err
}
