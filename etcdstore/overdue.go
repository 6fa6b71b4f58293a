package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/etcdstore/internal/schema"
)

const (
	// overdueAfter is how long past its time a record is left to etcd. That time is by its writer's
	// clock, so this is how far the sweeper's may be ahead without a record going early.
	overdueAfter = time.Hour
	// A sweep reads sweepPageSize records at a time, with sweepPause between the pages.
	sweepPageSize = 1000
	sweepPause    = 50 * time.Millisecond
	// After maxFutileLookups leases in a row whose records were not due, a sweep looks up only one in
	// lookupSampling, at random, until it meets one that is due.
	maxFutileLookups = 32
	lookupSampling   = 32
)

var errSweepOvertaken = errors.New("etcd has had an election, after which another client sweeps")

// sweeper is one pass over the records that outlive their writers. It has one request in flight, and
// never touches a record that it cannot read.
type sweeper struct {
	store *Store
	term  uint64
}

func overdue(end time.Time) bool { return time.Since(end) > overdueAfter }

func (w *sweeper) run(ctx context.Context) error {
	for _, folder := range []struct {
		name  string
		sweep func(context.Context, []*mvccpb.KeyValue) error
	}{
		{schema.ClientDir, w.sweepLosses}, {schema.EvictionDir, w.sweepEvictions}, {schema.LatchDir, w.sweepLatches}, {schema.RunDir, w.sweepRuns},
	} {
		from := string(w.store.keys) + folder.name
		for end, more := clientv3.GetPrefixRangeEnd(from), true; more; {
			page, err := w.readPage(ctx, from, end)
			if err != nil {
				return err
			}
			if more = page.More; more {
				from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
			}
			// Coco puts every record on a lease. One without was put there by hand, to stay.
			leased := slices.DeleteFunc(page.Kvs, func(kv *mvccpb.KeyValue) bool { return kv.Lease == 0 })
			if err := folder.sweep(ctx, leased); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *sweeper) readPage(ctx context.Context, from, end string) (page *clientv3.GetResponse, err error) {
	select {
	case <-time.After(sweepPause):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = sweepStep(ctx, func(ctx context.Context) (err error) {
		page, err = w.store.etcd.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(sweepPageSize))
		return err
	})
	if err == nil && page.Header.GetRaftTerm() > w.term {
		return nil, errSweepOvertaken
	}
	return page, err
}

func sweepStep(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	return step(ctx)
}

func (w *sweeper) lifeOf(ctx context.Context, lease int64) (life *clientv3.LeaseTimeToLiveResponse, err error) {
	err = sweepStep(ctx, func(ctx context.Context) (err error) {
		life, err = w.store.etcd.TimeToLive(ctx, clientv3.LeaseID(lease))
		return err
	})
	return life, err
}

// sweepLosses takes two sweeps over a loss. A client's record does not say when it was lost, so the
// first sweep that finds it without its marker writes that down, and the day counts from there.
func (w *sweeper) sweepLosses(ctx context.Context, page []*mvccpb.KeyValue) error {
	keys := w.store.keys
	var due, undated []*mvccpb.KeyValue
	var markers []string
	for _, kv := range page {
		a := keys.AddressOf(string(kv.Key))
		switch r, err := schema.DecodeRecord[schema.LeaseRecord](kv); {
		case err != nil || a.Folder != schema.ClientDir:
		case r.LostByMS == 0:
			undated, markers = append(undated, kv), append(markers, keys.Marker(a.Claim.Lease))
		case overdue(time.UnixMilli(r.LostByMS).Add(schema.LossMemory)):
			due = append(due, kv)
		}
	}
	var live []*mvccpb.KeyValue
	err := sweepStep(ctx, func(ctx context.Context) (err error) {
		live, err = w.store.etcd.GetAll(ctx, markers...)
		return err
	})
	for i := 0; err == nil && i < len(undated); i++ {
		if live[i] == nil {
			err = w.dateLoss(ctx, undated[i])
		}
	}
	if err != nil {
		return err
	}
	return w.remove(ctx, due)
}

func (w *sweeper) dateLoss(ctx context.Context, kv *mvccpb.KeyValue) error {
	life, err := w.lifeOf(ctx, kv.Lease)
	if err != nil {
		return err
	}
	r, _ := schema.DecodeRecord[schema.LeaseRecord](kv) // The caller has read it.
	r.LostByMS = schema.LostBy(life, time.Duration(r.TTL)*time.Second).UnixMilli()
	return sweepStep(ctx, func(ctx context.Context) error {
		_, err := w.store.etcd.Txn(ctx, []clientv3.Cmp{conn.NotModifiedSince(kv)},
			[]clientv3.Op{clientv3.OpPut(string(kv.Key), schema.EncodeRecord(&r), clientv3.WithIgnoreLease())})
		return err
	})
}

func (w *sweeper) sweepEvictions(ctx context.Context, page []*mvccpb.KeyValue) error {
	return w.remove(ctx, slices.DeleteFunc(page, func(kv *mvccpb.KeyValue) bool {
		r, err := schema.DecodeRecord[schema.EvictionRecord](kv)
		return err != nil || r.AtMS < 1 || !overdue(time.UnixMilli(r.AtMS).Add(schema.LossMemory))
	}))
}

func (w *sweeper) sweepLatches(ctx context.Context, page []*mvccpb.KeyValue) error {
	for _, kv := range page {
		if l, err := schema.DecodeLatch("", kv); err == nil && l.Expires.UnixMilli() > 0 && overdue(l.Expires) {
			if err := sweepStep(ctx, func(ctx context.Context) error { return w.store.DeleteLatch(ctx, l) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweepRuns learns a run's keep from the ttl that its lease was granted with. That takes a request
// for each lease, so it starts with the oldest runs and only samples once those prove not to be due.
func (w *sweeper) sweepRuns(ctx context.Context, page []*mvccpb.KeyValue) error {
	type run struct {
		kv *mvccpb.KeyValue
		at time.Time
	}
	var old []run
	for _, kv := range page {
		if r, err := schema.DecodeRun(kv); err == nil && overdue(time.UnixMilli(r.AtMS)) {
			old = append(old, run{kv, time.UnixMilli(r.AtMS)})
		}
	}
	slices.SortFunc(old, func(a, b run) int { return a.at.Compare(b.at) })

	var due []*mvccpb.KeyValue
	keeps, futile := map[int64]time.Duration{}, 0
	for _, r := range old {
		keep, known := keeps[r.kv.Lease]
		if !known {
			if futile >= maxFutileLookups && rand.N(lookupSampling) != 0 {
				continue
			}
			life, err := w.lifeOf(ctx, r.kv.Lease)
			if err != nil {
				return err
			}
			keep = time.Duration(life.GrantedTTL) * time.Second
			keeps[r.kv.Lease] = keep
			futile++
		}
		// A keep of zero means that the member that answered knows no such lease.
		if keep > 0 && overdue(r.at.Add(keep)) {
			due, futile = append(due, r.kv), 0
		}
	}
	return w.remove(ctx, due)
}

// remove deletes the records that have not changed since they were read, and then the leases that this
// leaves empty, which would otherwise never expire either.
func (w *sweeper) remove(ctx context.Context, due []*mvccpb.KeyValue) error {
	slices.SortFunc(due, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.Lease, b.Lease) })
	for len(due) > 0 {
		// One transaction takes the records of one lease, or as many of them as fit.
		lease, most := due[0].Lease, min(len(due), w.store.etcd.MaxOps()-1)
		var deletes []clientv3.Op
		for size := 0; len(deletes) < most && due[len(deletes)].Lease == lease && size < conn.MaxTxnKeyBytes; {
			kv := due[len(deletes)]
			deletes = append(deletes, clientv3.OpTxn([]clientv3.Cmp{conn.NotModifiedSince(kv)}, []clientv3.Op{clientv3.OpDelete(string(kv.Key))}, nil))
			size += len(kv.Key)
		}
		err := sweepStep(ctx, func(ctx context.Context) error {
			if _, err := w.store.etcd.Txn(ctx, nil, deletes); err != nil {
				return err
			}
			return w.store.revokeIfEmpty(ctx, clientv3.LeaseID(lease))
		})
		if err == nil {
			due = due[len(deletes):]
		} else if !w.store.etcd.ShrinkAfter(err, len(deletes)+1) {
			return err
		}
	}
	return nil
}
