package etcdstore

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/sdk/store"
)

// rootMark ends the user's prefix. No prefix may contain it, so one store's keys never lie
// under another's root, even when one prefix begins with the other.
const rootMark = "@/"

// The folders under the root.
const (
	queueDir    = "queue/"    // <kind>/<name>/<lease>-<slot>: a claim, on its lease's carrier
	markerDir   = "lease/"    // <lease>: a leaseRecord, on that carrier, so it goes with the claims
	clientDir   = "client/"   // <lease>: the same record, which outlives a lost lease by a day
	evictionDir = "eviction/" // <lease>/<claim id>: an evictionRecord, kept for a day
	latchDir    = "latch/"    // <name>: a latchRecord, on a lease of its own
	partDir     = "part/"     // <latch id>/<part>: empty, on the latch's lease
	failedDir   = "failed/"   // <latch id>: empty, on the latch's lease, for transactions to compare
	runDir      = "run/"      // <name>/<run>: a runRecord, on a lease that it may share with other runs
)

// layout is a store's root: its prefix and the rootMark. Users' text is path-escaped, so it
// holds no slash and no control character.
type layout string

func (l layout) queue(r store.Resource) string {
	return string(l) + queueDir + string(r.Kind) + "/" + url.PathEscape(r.Name) + "/"
}

// claimKey names a slot and not a claim, so that a busy resource reuses its keys: etcd walks
// every deleted key of a range until it compacts.
func claimKey(queue string, lease store.LeaseID, slot int) string {
	return queue + hexID(lease) + "-" + strconv.Itoa(slot)
}

// leaseOf says whose a key in a queue is. A claim's key tells, as its carrier may have changed.
func leaseOf(kv *mvccpb.KeyValue) store.LeaseID {
	text, _, slotted := bytes.Cut(kv.Key[bytes.LastIndexByte(kv.Key, '/')+1:], []byte("-"))
	if id, err := strconv.ParseInt(string(text), 16, 64); err == nil && slotted && kv.Lease != 0 {
		return store.LeaseID(id)
	}
	return store.LeaseID(kv.Lease)
}

func (l layout) marker(id store.LeaseID) string { return string(l) + markerDir + hexID(id) }

func (l layout) client(id store.LeaseID) string { return string(l) + clientDir + hexID(id) }

func (l layout) evictions(id store.LeaseID) string {
	return string(l) + evictionDir + hexID(id) + "/"
}

func (l layout) eviction(ref store.ClaimRef) string {
	return l.evictions(ref.Lease) + strconv.FormatInt(int64(ref.ID), 10)
}

func (l layout) latch(name string) string { return string(l) + latchDir + url.PathEscape(name) }

func (l layout) parts(id store.LatchID) string { return string(l) + partDir + hexID(id) + "/" }

func (l layout) part(id store.LatchID, part string) string {
	return l.parts(id) + url.PathEscape(part)
}

func (l layout) failed(id store.LatchID) string { return string(l) + failedDir + hexID(id) }

// sweep is the key of the sweepRecord. It lies among the parts, under an id that no latch has,
// because every release's cocotop passes over those and would report a new folder as junk.
func (l layout) sweep() string { return l.part(0, "sweep") }

func (l layout) run(name, run string) string {
	return string(l) + runDir + url.PathEscape(name) + "/" + url.PathEscape(run)
}

// resourceOf returns the resource in whose queue key lies, be the key a claim or not.
func (l layout) resourceOf(key string) (store.Resource, bool) {
	rest, inQueues := strings.CutPrefix(key, string(l)+queueDir)
	kind, rest, _ := strings.Cut(rest, "/")
	segment, _, complete := strings.Cut(rest, "/")
	name, canonical := unescape(segment)
	return store.Resource{Kind: store.Kind(kind), Name: name}, inQueues && complete && canonical
}

// unescape accepts only the spelling that this package writes, so a name has one key.
func unescape(segment string) (string, bool) {
	text, err := url.PathUnescape(segment)
	return text, err == nil && url.PathEscape(text) == segment
}

func hexID[ID ~int64](id ID) string { return strconv.FormatInt(int64(id), 16) }
