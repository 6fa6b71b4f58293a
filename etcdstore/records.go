package etcdstore

import (
	"encoding/json"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/sdk/store"
)

// versioned opens every JSON record.
type versioned struct {
	Version int `json:"v"`
}

func (v versioned) version() int { return v.Version }

var currentFormat = versioned{Version: formatVersion}

type record interface{ version() int }

// leaseRecord is the value of a lease's marker and of its client key.
type leaseRecord struct {
	versioned
	Owner     store.Owner `json:"owner"`
	TTL       int64       `json:"ttl_s"`
	StartedMS int64       `json:"started_ms"`
}

// evictionRecord is both the notice to the holder and the operators' memory of it.
type evictionRecord struct {
	versioned
	Lease  store.LeaseID `json:"lease,string"`
	Claim  store.ClaimID `json:"claim"`
	Kind   store.Kind    `json:"kind"`
	Name   string        `json:"name"`
	Token  int64         `json:"token"`
	Owner  store.Owner   `json:"owner"`
	Reason string        `json:"reason"`
	Forced bool          `json:"forced"`
	AtMS   int64         `json:"at_ms"`
}

func (r *evictionRecord) eviction() store.Eviction {
	return store.Eviction{Claim: store.ClaimRef{Lease: r.Lease, ID: r.Claim}, Reason: r.Reason, Forced: r.Forced}
}

// latchRecord holds no counter. Each part that counts rewrites the key unchanged, so the
// key's version counts for it, and concurrent parts never conflict. A failure is one more
// write, and the last.
type latchRecord struct {
	versioned
	Count     int    `json:"count"`
	ExpiresMS int64  `json:"expires_ms"`
	Failed    bool   `json:"failed,omitempty"`
	Cause     string `json:"cause,omitempty"`
}

func decodeLatch(name string, kv *mvccpb.KeyValue) (store.Latch, error) {
	r, err := decodeRecord[latchRecord](kv)
	if err != nil {
		return store.Latch{}, err
	}
	counted := kv.Version - 1
	if r.Failed {
		counted--
	}
	if kv.Lease == 0 || r.Count < 1 || counted < 0 || counted > int64(r.Count) {
		return store.Latch{}, fmt.Errorf("%w: key %q is not a latch", store.ErrRefused, kv.Key)
	}
	return store.Latch{
		Name: name, ID: store.LatchID(kv.Lease),
		Count: r.Count, Remaining: r.Count - int(counted),
		Failed: r.Failed, Cause: r.Cause,
		Expires: time.UnixMilli(r.ExpiresMS),
	}, nil
}

// runRecord says that a run of Once succeeded. Only its presence decides.
type runRecord struct {
	versioned
	Token int64 `json:"token"`
	AtMS  int64 `json:"at_ms"`
}

func encodeRecord(r record) string {
	b, _ := json.Marshal(r) //nolint:errchkjson // Records have only strings, numbers and booleans.
	return string(b)
}

func decodeRecord[R record](kv *mvccpb.KeyValue) (R, error) {
	var r R
	if err := json.Unmarshal(kv.Value, &r); err != nil {
		return r, fmt.Errorf("%w: key %q cannot be read: %w", store.ErrRefused, kv.Key, err)
	}
	if r.version() != formatVersion {
		return r, fmt.Errorf("%w: key %q has format version %d, and this release reads %d",
			store.ErrRefused, kv.Key, r.version(), formatVersion)
	}
	return r, nil
}
