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
	// LostByMS is a time by which the lease had been lost. A sweep adds it to the client key.
	LostByMS int64 `json:"lost_by_ms,omitempty"`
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
		return store.Latch{}, strayError(kv, "it is not a latch")
	}
	return store.Latch{
		Name: name, ID: store.LatchID(kv.Lease),
		Count: r.Count, Remaining: r.Count - int(counted),
		Failed: r.Failed, Cause: r.Cause,
		Expires: time.UnixMilli(r.ExpiresMS),
	}, nil
}

// runRecord says that a run of Once succeeded.
type runRecord struct {
	versioned
	Token int64 `json:"token"`
	AtMS  int64 `json:"at_ms"`
}

func decodeRun(kv *mvccpb.KeyValue) (runRecord, error) {
	r, err := decodeRecord[runRecord](kv)
	if err == nil && r.AtMS < 1 {
		err = strayError(kv, "it is not a run")
	}
	return r, err
}

// sweepRecord says when the last sweep began, and in which raft term.
type sweepRecord struct {
	versioned
	Term uint64 `json:"term"`
	AtMS int64  `json:"at_ms"`
}

func strayError(kv *mvccpb.KeyValue, problem string) error {
	return &store.StrayError{Stray: store.Stray{Key: string(kv.Key), Problem: problem}}
}

func encodeRecord(r record) string {
	b, _ := json.Marshal(r) //nolint:errchkjson // Records have only strings, numbers and booleans.
	return string(b)
}

func decodeRecord[R record](kv *mvccpb.KeyValue) (R, error) {
	var r R
	if err := json.Unmarshal(kv.Value, &r); err != nil {
		return r, strayError(kv, err.Error())
	}
	if r.version() != formatVersion {
		return r, strayError(kv, fmt.Sprintf("it has format version %d, and this release reads %d", r.version(), formatVersion))
	}
	return r, nil
}
