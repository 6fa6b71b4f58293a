package partition

import (
	"slices"
	"strconv"
	"testing"

	"github.com/coco/coco/sdk/store"
)

func TestOfSpreadsKeysAndAHigherCountMovesThemOnlyToNewPartitions(t *testing.T) {
	const keys = 64_000
	sizes := make([]int, 64)
	for i := range keys {
		key := "order:" + strconv.Itoa(i)
		before, after := Of(key, 48), Of(key, 64)
		if sizes[after]++; before >= 48 || after != before && after < 48 {
			t.Fatalf("%q is in %d of 48, and %d of 64", key, before, after)
		}
	}
	if slices.Min(sizes) < 880 || slices.Max(sizes) > 1120 {
		t.Errorf("the partitions have from %d to %d keys, want about 1,000", slices.Min(sizes), slices.Max(sizes))
	}
}

func TestAResourceNamesOnePartitionOfOneSet(t *testing.T) {
	for _, name := range []string{"orders", "a/1", "/", "ü:7/"} {
		if set, number, ok := ParseResource(Resource(name, 12)); set != name || number != 12 || !ok {
			t.Errorf("partition 12 of %q came back as %d of %q, %t", name, number, set, ok)
		}
	}
	for _, r := range []store.Resource{
		{Kind: store.KindLock, Name: "a/1"}, {Kind: store.KindPartition, Name: "1"}, {Kind: store.KindPartition, Name: "a/01"},
		{Kind: store.KindPartition, Name: "a/-1"}, {Kind: store.KindPartition, Name: "a/1000000"},
	} {
		if _, _, ok := ParseResource(r); ok {
			t.Errorf("%v was taken for a partition", r)
		}
	}
}
