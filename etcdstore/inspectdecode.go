package etcdstore

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/sdk/store"
)

// recordDecoder turns the puts and deletes of one revision, or of a whole read, into an Update.
type recordDecoder struct {
	keys    layout
	markers map[store.LeaseID]store.LeaseInfo
	clients map[store.LeaseID]clientEntry
	// touched has the leases whose records changed since finish was last called, and whether
	// each was live before that.
	touched map[store.LeaseID]bool
}

// clientEntry is the record that outlives a lost lease.
type clientEntry struct {
	info    store.LeaseInfo
	created int64
	keeper  store.LeaseID
	// lostBy is zero until a sweep has found the lease lost.
	lostBy time.Time
}

func newRecordDecoder(keys layout) *recordDecoder {
	return &recordDecoder{
		keys:    keys,
		markers: map[store.LeaseID]store.LeaseInfo{},
		clients: map[store.LeaseID]clientEntry{},
		touched: map[store.LeaseID]bool{},
	}
}

// address is what a key names. Its folder is empty if Coco would never write the key.
type address struct {
	folder   string
	resource store.Resource
	claim    store.ClaimRef
}

func (l layout) addressOf(key string) address {
	if r, ok := l.resourceOf(key); ok {
		return address{folder: queueDir, resource: r}
	}
	rest := strings.TrimPrefix(key, string(l))
	a := address{folder: rest[:strings.IndexByte(rest, '/')+1]}
	rest = rest[len(a.folder):]

	// Whatever fails to parse gives a different key when it is spelled out again.
	leaseText, claimText, _ := strings.Cut(rest, "/")
	lease, _ := strconv.ParseInt(leaseText, 16, 64)
	claim, _ := strconv.ParseInt(claimText, 10, 64)
	a.claim = store.ClaimRef{Lease: store.LeaseID(lease), ID: store.ClaimID(claim)}
	a.resource.Name, _ = unescape(rest)
	switch {
	case a.folder == partDir, a.folder == failedDir, a.folder == runDir,
		key == l.marker(a.claim.Lease), key == l.client(a.claim.Lease),
		key == l.eviction(a.claim), key == l.latch(a.resource.Name):
		return a
	}
	return address{}
}

func (d *recordDecoder) put(u *store.Update, kv *mvccpb.KeyValue) {
	key := string(kv.Key)
	a := d.keys.addressOf(key)
	var err error
	switch a.folder {
	case partDir, failedDir, runDir:
		return
	case queueDir:
		c := decodeClaim(a.resource, kv)
		c.Key = key // The resource's name is a part of this string, so a second copy would be waste.
		u.Claims.Put = append(u.Claims.Put, c)
		return
	case markerDir, clientDir:
		err = d.putLease(a, kv)
	case latchDir:
		var latch store.Latch
		if latch, err = decodeLatch(a.resource.Name, kv); err == nil {
			u.Latches.Put = append(u.Latches.Put, latch)
		} else {
			u.Latches.Gone = append(u.Latches.Gone, a.resource.Name)
		}
	case evictionDir:
		var r evictionRecord
		if r, err = decodeRecord[evictionRecord](kv); err == nil {
			u.Evictions.Put = append(u.Evictions.Put, evictionInfo(a.claim, &r))
		} else {
			u.Evictions.Gone = append(u.Evictions.Gone, a.claim)
		}
	default:
		u.Strays.Put = append(u.Strays.Put, store.Stray{Key: key, Problem: "Coco writes no such key"})
		return
	}
	if unreadable, is := errors.AsType[*store.StrayError](err); is {
		u.Strays.Put = append(u.Strays.Put, unreadable.Stray)
	} else {
		u.Strays.Gone = append(u.Strays.Gone, key)
	}
}

// putLease counts a record that it cannot read as present: the lease is no less live or lost.
func (d *recordDecoder) putLease(a address, kv *mvccpb.KeyValue) error {
	id := a.claim.Lease
	info := store.LeaseInfo{ID: id}
	r, err := decodeRecord[leaseRecord](kv)
	if err == nil {
		info.Owner, info.TTL, info.Started = r.Owner, time.Duration(r.TTL)*time.Second, time.UnixMilli(r.StartedMS)
	}
	d.touch(id)
	if a.folder == markerDir {
		d.markers[id] = info
		return err
	}
	client := clientEntry{info: info, created: kv.CreateRevision, keeper: store.LeaseID(kv.Lease)}
	if err == nil && r.LostByMS != 0 {
		client.lostBy = time.UnixMilli(r.LostByMS)
	}
	d.clients[id] = client
	return err
}

func evictionInfo(ref store.ClaimRef, r *evictionRecord) store.EvictionInfo {
	return store.EvictionInfo{
		Eviction: store.Eviction{Claim: ref, Reason: r.Reason, Forced: r.Forced},
		Resource: store.Resource{Kind: r.Kind, Name: r.Name},
		Token:    r.Token, Owner: r.Owner, At: time.UnixMilli(r.AtMS),
	}
}

func (d *recordDecoder) remove(u *store.Update, key string) {
	switch a := d.keys.addressOf(key); a.folder {
	case partDir, failedDir, runDir:
		return
	case queueDir:
		u.Claims.Gone = append(u.Claims.Gone, store.Slot{Resource: a.resource, Key: key})
		return
	case markerDir:
		d.touch(a.claim.Lease)
		delete(d.markers, a.claim.Lease)
	case clientDir:
		d.touch(a.claim.Lease)
		delete(d.clients, a.claim.Lease)
	case latchDir:
		u.Latches.Gone = append(u.Latches.Gone, a.resource.Name)
	case evictionDir:
		u.Evictions.Gone = append(u.Evictions.Gone, a.claim)
	}
	u.Strays.Gone = append(u.Strays.Gone, key)
}

func (d *recordDecoder) touch(id store.LeaseID) {
	if _, again := d.touched[id]; !again {
		_, d.touched[id] = d.markers[id]
	}
}

// finish judges leases, which takes both their records: a loss is a client without a marker.
func (d *recordDecoder) finish(u *store.Update, now time.Time) {
	for id, wasLive := range d.touched {
		if info, live := d.markers[id]; live {
			u.Leases.Put = append(u.Leases.Put, info)
		} else {
			u.Leases.Gone = append(u.Leases.Gone, id)
		}
		if !d.lost(id) {
			u.Losses.Gone = append(u.Losses.Gone, id)
			continue
		}
		loss := store.Loss{LeaseInfo: d.clients[id].info, NotAfter: now}
		if wasLive {
			loss.NotBefore, loss.ClaimsKnown = now, true
		}
		u.Losses.Put = append(u.Losses.Put, loss)
	}
	if len(d.touched) > 0 {
		d.touched = map[store.LeaseID]bool{}
	}
}

func (d *recordDecoder) lost(id store.LeaseID) bool {
	_, live := d.markers[id]
	_, remembered := d.clients[id]
	return remembered && !live
}

// stillLost drops the losses that were forgotten while their past was being looked up.
func (d *recordDecoder) stillLost(losses []store.Loss) []store.Loss {
	return slices.DeleteFunc(losses, func(l store.Loss) bool { return !d.lost(l.ID) })
}
