package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk"
)

// FleetName is the name of a [Fleet]'s set of partitions.
const FleetName = "job"

// Fleet runs members of one set of partitions, and checks from inside that no partition has two owners
// and that each one's tokens rise.
type Fleet struct {
	rig *Rig

	mu     sync.Mutex
	owners map[int]Ownership
	tokens map[int]int64
	starts int
}

// Ownership is one run of a partition's function.
type Ownership struct {
	Pod *Pod
	Ctx context.Context
}

// Fleet returns a fleet with no members.
func (r *Rig) Fleet() *Fleet {
	return &Fleet{rig: r, owners: map[int]Ownership{}, tokens: map[int]int64{}}
}

// Join starts a member whose functions return when their contexts end.
func (f *Fleet) Join(pod *Pod, count int) *Task {
	return f.JoinWith(pod, count, func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

// JoinWith starts a member that runs work for each of its partitions.
func (f *Fleet) JoinWith(pod *Pod, count int, work func(context.Context, int) error) *Task {
	set := pod.Partitions(FleetName, count)
	return f.rig.Go(func(ctx context.Context) error {
		return set.Run(ctx, func(ctx context.Context, partition int) error {
			hold, _ := set.HoldFrom(ctx)
			if err := f.enter(partition, Ownership{pod, ctx}, hold); err != nil || partition >= count {
				f.rig.Errorf("%s, with a count of %d, began partition %d: %v", pod.Name, count, partition, err)
			}
			defer f.leave(partition)
			return work(ctx, partition)
		})
	})
}

func (f *Fleet) enter(partition int, o Ownership, hold *sdk.Hold) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if other, taken := f.owners[partition]; taken {
		return fmt.Errorf("%s is still working on it", other.Pod.Name)
	}
	if hold.Token() <= f.tokens[partition] {
		return fmt.Errorf("its token %d follows %d", hold.Token(), f.tokens[partition])
	}
	f.owners[partition], f.tokens[partition] = o, hold.Token()
	f.starts++
	return nil
}

func (f *Fleet) leave(partition int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.owners, partition)
}

// Starts counts the functions that have begun since it was last called.
func (f *Fleet) Starts() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, f.starts = f.starts, 0
	return n
}

// Owners returns the functions that are running, by partition.
func (f *Fleet) Owners() map[int]Ownership {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.owners)
}

// Share lists the partitions on which pod works, and has not been told to stop.
func (f *Fleet) Share(pod *Pod) []int {
	owners := f.Owners()
	maps.DeleteFunc(owners, func(_ int, o Ownership) bool { return o.Pod != pod || o.Ctx.Err() != nil })
	return slices.Sorted(maps.Keys(owners))
}

// Balanced waits until these pods work on count partitions, in shares that differ by one at most. That should take d.
func (f *Fleet) Balanced(d time.Duration, count int, pods ...*Pod) {
	f.rig.Helper()
	f.rig.Within(d, fmt.Sprintf("%d pods share %d partitions evenly", len(pods), count), func() bool {
		shares, total := map[*Pod]int{}, 0
		for _, o := range f.Owners() {
			if o.Ctx.Err() == nil && slices.Contains(pods, o.Pod) {
				shares[o.Pod]++
				total++
			}
		}
		least := count / len(pods)
		return total == count && !slices.ContainsFunc(pods, func(p *Pod) bool { return shares[p] < least || shares[p] > least+1 })
	})
}
