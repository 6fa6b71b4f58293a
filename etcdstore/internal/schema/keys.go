package schema

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/sdk/store"
)

// RootMark ends the user's prefix. No prefix may contain it, so one store's keys never lie
// under another's root, even when one prefix begins with the other.
const RootMark = "@/"

// The folders under the root.
const (
	QueueDir    = "queue/"    // <kind>/<name>/<lease>-<slot>: a claim, on its lease's carrier
	MarkerDir   = "lease/"    // <lease>: a leaseRecord, on that carrier, so it goes with the claims
	ClientDir   = "client/"   // <lease>: the same record, which outlives a lost lease by a day
	EvictionDir = "eviction/" // <lease>/<claim id>: an evictionRecord, kept for a day
	LatchDir    = "latch/"    // <name>: a latchRecord, on a lease of its own
	PartDir     = "part/"     // <latch id>/<part>: empty, on the latch's lease
	FailedDir   = "failed/"   // <latch id>: empty, on the latch's lease, for transactions to compare
	RunDir      = "run/"      // <name>/<run>: a runRecord, on a lease that it may share with other runs
)

// Layout is a store's root: its prefix and the rootMark. Users' text is path-escaped, so it
// holds no slash and no control character.
type Layout string

func (l Layout) Queue(r store.Resource) string {
	return string(l) + QueueDir + string(r.Kind) + "/" + url.PathEscape(r.Name) + "/"
}

// ClaimKey names a slot and not a claim, so that a busy resource reuses its keys: etcd walks
// every deleted key of a range until it compacts.
func ClaimKey(queue string, lease store.LeaseID, slot int) string {
	return queue + hexID(lease) + "-" + strconv.Itoa(slot)
}

// LeaseOf says whose a key in a queue is. A claim's key tells, as its carrier may have changed.
func LeaseOf(kv *mvccpb.KeyValue) store.LeaseID {
	text, _, slotted := bytes.Cut(kv.Key[bytes.LastIndexByte(kv.Key, '/')+1:], []byte("-"))
	if id, err := strconv.ParseInt(string(text), 16, 64); err == nil && slotted && kv.Lease != 0 {
		return store.LeaseID(id)
	}
	return store.LeaseID(kv.Lease)
}

func (l Layout) Marker(id store.LeaseID) string { return string(l) + MarkerDir + hexID(id) }

func (l Layout) Client(id store.LeaseID) string { return string(l) + ClientDir + hexID(id) }

func (l Layout) Evictions(id store.LeaseID) string {
	return string(l) + EvictionDir + hexID(id) + "/"
}

func (l Layout) Eviction(ref store.ClaimRef) string {
	return l.Evictions(ref.Lease) + strconv.FormatInt(int64(ref.ID), 10)
}

func (l Layout) Latch(name string) string { return string(l) + LatchDir + url.PathEscape(name) }

func (l Layout) Parts(id store.LatchID) string { return string(l) + PartDir + hexID(id) + "/" }

func (l Layout) Part(id store.LatchID, part string) string {
	return l.Parts(id) + url.PathEscape(part)
}

func (l Layout) Failed(id store.LatchID) string { return string(l) + FailedDir + hexID(id) }

// Sweep is the key of the sweepRecord. It lies among the parts, under an id that no latch has,
// because every release's cocotop passes over those and would report a new folder as junk.
func (l Layout) Sweep() string { return l.Part(0, "sweep") }

func (l Layout) Run(name, run string) string {
	return string(l) + RunDir + url.PathEscape(name) + "/" + url.PathEscape(run)
}

// ResourceOf returns the resource in whose queue key lies, be the key a claim or not.
func (l Layout) ResourceOf(key string) (store.Resource, bool) {
	rest, inQueues := strings.CutPrefix(key, string(l)+QueueDir)
	kind, rest, _ := strings.Cut(rest, "/")
	segment, _, complete := strings.Cut(rest, "/")
	name, canonical := Unescape(segment)
	return store.Resource{Kind: store.Kind(kind), Name: name}, inQueues && complete && canonical
}

// Unescape accepts only the spelling that this package writes, so a name has one key.
func Unescape(segment string) (string, bool) {
	text, err := url.PathUnescape(segment)
	return text, err == nil && url.PathEscape(text) == segment
}

func hexID[ID ~int64](id ID) string { return strconv.FormatInt(int64(id), 16) }

// Address is what a key names. Its folder is empty if Coco would never write the key.
type Address struct {
	Folder   string
	Resource store.Resource
	Claim    store.ClaimRef
}

func (l Layout) AddressOf(key string) Address {
	if r, ok := l.ResourceOf(key); ok {
		return Address{Folder: QueueDir, Resource: r}
	}
	rest := strings.TrimPrefix(key, string(l))
	a := Address{Folder: rest[:strings.IndexByte(rest, '/')+1]}
	rest = rest[len(a.Folder):]

	// Whatever fails to parse gives a different key when it is spelled out again.
	leaseText, claimText, _ := strings.Cut(rest, "/")
	lease, _ := strconv.ParseInt(leaseText, 16, 64)
	claim, _ := strconv.ParseInt(claimText, 10, 64)
	a.Claim = store.ClaimRef{Lease: store.LeaseID(lease), ID: store.ClaimID(claim)}
	a.Resource.Name, _ = Unescape(rest)
	switch {
	case a.Folder == PartDir, a.Folder == FailedDir, a.Folder == RunDir,
		key == l.Marker(a.Claim.Lease), key == l.Client(a.Claim.Lease),
		key == l.Eviction(a.Claim), key == l.Latch(a.Resource.Name):
		return a
	}
	return Address{}
}
