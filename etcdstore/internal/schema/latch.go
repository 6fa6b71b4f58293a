package schema

import (
	"cmp"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/sdk/store"
)

// LatchRecord is a latch, without a counter: what remains is Count less the number of times that the key has been
// rewritten. A part that goes alone rewrites it unchanged, so such parts never conflict. A batch of k parts can
// rewrite it only once, so it also lowers Count by k-1. A failure is one more write, which does not count.
type LatchRecord struct {
	versioned
	Count     int   `json:"count"`
	ExpiresMS int64 `json:"expires_ms"`
	// Total is the count that the latch was created with. It is set by the first batch.
	Total  int    `json:"total,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// LatchState is a latch with what a writer needs to know of its key.
type LatchState struct {
	store.Latch
	Version int64
	// Saved is the number of rewrites that batches have saved, by which the record's count is below the latch's.
	Saved int
	// Misleading says that a reader who knows nothing of batches would get something else from the record.
	Misleading bool

	// value is the record as it is stored, or empty if that is not known.
	value    string
	hasTotal bool
}

// DecodeLatch reads a LatchRecord, and works out its remaining count from the key's version.
func DecodeLatch(name string, kv *mvccpb.KeyValue) (store.Latch, error) {
	state, err := DecodeLatchState(name, kv)
	return state.Latch, err
}

// DecodeLatchState is [DecodeLatch] for a writer.
func DecodeLatchState(name string, kv *mvccpb.KeyValue) (LatchState, error) {
	r, err := DecodeRecord[LatchRecord](kv)
	if err != nil {
		return LatchState{}, err
	}
	total := cmp.Or(r.Total, r.Count)
	remaining := int64(r.Count) - countedWrites(kv.Version, r.Failed)
	// After a batch, clients of the first release can take the key past zero, but not past the total.
	if kv.Lease == 0 || r.Count < 1 || total < 1 || remaining > int64(total) || remaining < min(int64(r.Count-total), 0) {
		return LatchState{}, strayError(kv, "it is not a latch")
	}
	return LatchState{
		Latch: store.Latch{
			Name: name, ID: store.LatchID(kv.Lease),
			Count: total, Remaining: int(max(remaining, 0)),
			Failed: r.Failed, Cause: r.Cause,
			Expires: time.UnixMilli(r.ExpiresMS),
		},
		Version: kv.Version, Saved: total - r.Count, Misleading: remaining < 0,
		value: string(kv.Value), hasTotal: r.Total != 0,
	}, nil
}

// countedWrites leaves out the writes that created and failed the latch.
func countedWrites(version int64, failed bool) int64 {
	if failed {
		return version - 2
	}
	return version - 1
}

// Over reports whether the latch takes no more parts.
func (s *LatchState) Over() bool { return s.Remaining == 0 || s.Failed }

// Encode returns the record of this state.
func (s *LatchState) Encode() string { return s.encode(s.Count-s.Saved, s.Saved != 0) }

func (s *LatchState) encode(count int, withTotal bool) string {
	r := LatchRecord{Count: count, ExpiresMS: s.Expires.UnixMilli(), Failed: s.Failed, Cause: s.Cause}
	if withTotal {
		r.Total = s.Count
	}
	return EncodeRecord(&r)
}

// ValueAt returns the record, byte for byte, as it is once batches have saved so many rewrites.
func (s *LatchState) ValueAt(saved int) string {
	if saved == s.Saved && s.value != "" {
		return s.value
	}
	return s.encode(s.Count-saved, saved != 0)
}

// MayHideBatches reports whether the record may be the failure of a client that knows nothing of batches. Only the
// latch's [Batches] can then tell its true state.
func (s *LatchState) MayHideBatches() bool { return s.Failed && !s.hasTotal }

// With returns the true state of a latch whose record hides the [Batches] in kv. A failure that came after zero is
// no failure.
func (s *LatchState) With(kv *mvccpb.KeyValue) (LatchState, error) {
	var b Batches
	if _, err := fmt.Sscanf(string(kv.Value), "%d of %d", &b.Saved, &b.Total); err != nil || b.Saved < 1 || b.Saved >= b.Total {
		return LatchState{}, strayError(kv, "it is not a count of batches")
	}
	state := *s
	state.Count, state.Misleading = b.Total, true
	state.Remaining = max(b.Total-b.Saved-int(countedWrites(s.Version, true)), 0)
	if state.Remaining == 0 {
		state.Failed, state.Cause = false, ""
	}
	return state, nil
}

// Mended returns the record that shows this state to every reader, when it is the key's next write.
func (s *LatchState) Mended() string {
	return s.encode(s.Remaining+int(countedWrites(s.Version+1, s.Failed)), true)
}

// Batches repeats what batches have changed in a LatchRecord. It outlasts a failure that overwrites the record, and
// unlike JSON it sorts by Saved, so a guard can put a bound on that.
type Batches struct{ Saved, Total int }

func (b Batches) String() string { return fmt.Sprintf("%010d of %d", b.Saved, b.Total) }
