package inspect

import (
	"errors"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/coco/coco/etcdstore/internal/schema"
	"github.com/coco/coco/sdk/store"
)

const fuzzRoot = schema.Layout("/coco/" + schema.RootMark)

func FuzzRecord(f *testing.F) {
	for _, value := range []string{
		"", "null", "[]", `{"v":2,"count":1}`, `{"v":1}`, `{"v":1,"count":-1}`, `{"v":1,"count":1e99}`, `{"v":1,"count":2}`,
		`{"v":1,"count":1,"failed":true}`, `{"v":1,"lease":"161","claim":1}`, `{"v":1,"owner":7}`,
	} {
		for _, key := range []string{"latch/a", "lease/a1", "client/a1", "eviction/a1/1", "queue/lock/a/b", "a"} {
			f.Add(key, []byte(value), uint8(len(key)%4))
		}
	}
	f.Fuzz(func(t *testing.T, key string, value []byte, rewrites uint8) {
		kv := &mvccpb.KeyValue{Key: []byte(string(fuzzRoot) + key), Value: value, Lease: 0xa1, Version: 1 + int64(rewrites)}
		latch, err := schema.DecodeLatch("a", kv)
		switch {
		case err != nil && !errors.Is(err, store.ErrRefused):
			t.Errorf("%v is not a refusal, so it would be retried", err)
		case err == nil && (latch.Remaining < 0 || latch.Remaining > latch.Count || latch.Count-latch.Remaining > int(rewrites)):
			t.Errorf("a key that was rewritten %d times was read as %+v", rewrites, latch)
		}

		// The decoder of the whole store reads every other record, and must let go of what it took.
		var put, removed store.Update
		decoder := newRecordDecoder(fuzzRoot)
		decoder.put(&put, kv)
		decoder.finish(&put, time.Time{})
		decoder.remove(&removed, string(kv.Key))
		decoder.finish(&removed, time.Time{})
		if len(put.Claims.Put) > len(removed.Claims.Gone) || len(put.Leases.Put) > len(removed.Leases.Gone) ||
			len(put.Losses.Put) > len(removed.Losses.Gone) || len(put.Latches.Put) > len(removed.Latches.Gone) ||
			len(put.Evictions.Put) > len(removed.Evictions.Gone) || len(put.Strays.Put) > len(removed.Strays.Gone) {
			t.Errorf("putting %q gave %+v, and deleting it only %+v", kv.Key, put, removed)
		}
	})
}
