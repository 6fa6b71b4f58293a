// Package partition has every decision about a set of partitions, and its records in the store. It has no
// clock, goroutine or I/O.
//
// Each partition is an exclusive queue, and that alone keeps two members from working on it. All else here
// only says who should ask for which. The set has one more queue, of claims that are all admitted together:
// one for each member, and one with the [Plan] that they follow. Members watch only that queue.
package partition

import (
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/coco/coco/sdk/store"
)

// MaxCount is the most partitions that a set may have.
const MaxCount = 1_000_000

// Resource names the queue of one partition of a set.
func Resource(set string, partition int) store.Resource {
	return store.Resource{Kind: store.KindPartition, Name: set + "/" + strconv.Itoa(partition)}
}

// ParseResource undoes [Resource], and reports false for anything that it does not return.
func ParseResource(r store.Resource) (set string, partition int, ok bool) {
	slash := strings.LastIndexByte(r.Name, '/')
	if r.Kind != store.KindPartition || slash < 0 {
		return "", 0, false
	}
	set = r.Name[:slash]
	partition, err := strconv.Atoi(r.Name[slash+1:])
	if err != nil || partition < 0 || partition >= MaxCount || Resource(set, partition) != r {
		return "", 0, false
	}
	return set, partition, true
}

// Of returns the partition of a key, among count. Users keep data by it, so it must never change.
//
// It is jump consistent hashing. As the count grows by one to n, a key moves to the new partition with a
// chance of 1/n, and otherwise stays. Each turn of the loop draws the next count at which this key moves.
func Of(key string, count int) int {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key)) // A hash never fails.
	state := hash.Sum64()
	var partition uint64
	for next := uint64(0); next < uint64(max(count, 0)); {
		partition, state = next, scramble(state)
		next = (partition + 1) << 31 / (state>>33 + 1)
	}
	return int(partition)
}

// scramble is one step of the SplitMix64 generator.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
