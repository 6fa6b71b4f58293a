package sdk_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var partitionSet = store.Resource{Kind: store.KindPartitionSet, Name: rig.FleetName}

// Users keep data by Of, so nothing here may change.
func TestOfIsPinned(t *testing.T) {
	coco := newClient()
	defer coco.Close()
	for key, want := range map[string][]int{
		"":              {0, 1, 452, 219722},
		"a":             {0, 4, 448, 190622},
		"order:42":      {0, 1, 643, 722967},
		"customer/1001": {0, 2, 393, 462831},
		"größe":         {0, 6, 287, 591130},
	} {
		for i, count := range []int{1, 7, 1024, 1_000_000} {
			if got := coco.Partitions("job", count).Of(key); got != want[i] {
				t.Errorf("%q is in partition %d of %d, want %d", key, got, count, want[i])
			}
		}
	}
}

// startFleet has n pods join in order, a millisecond apart, and waits until they have settled.
func (b *bench) startFleet(n, count int, opts ...sdk.Option) (fleet *rig.Fleet, pods []*rig.Pod, runs []*rig.Task) {
	b.Helper()
	fleet = b.Fleet()
	for range n {
		pod := b.Pod(opts...)
		pods, runs = append(pods, pod), append(runs, fleet.Join(pod, count))
		b.at(b.now() + time.Millisecond)
	}
	fleet.Balanced(time.Second, count, pods...)
	return fleet, pods, runs
}

func TestAFleetThatStartsTogetherMovesNothingAndThenWritesNothing(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pods, _ := b.startFleet(10, 64, sdk.WithMaxHold(time.Second))
		rig.Equal(b.Rig, "starts", fleet.Starts(), 64)
		calls := func() (n int) {
			for _, pod := range pods {
				n += pod.Link.Count(rig.Enqueue, rig.Remove, rig.Queue, rig.Grant)
			}
			return n
		}
		b.at(5 * time.Second)
		before := calls()
		b.at(3 * lease)
		rig.Equal(b.Rig, "writes and reads at rest", calls()-before, 0)
		rig.Equal(b.Rig, "starts at rest", fleet.Starts(), 0)
		b.Queued(partitionSet, 10+1)
		for _, pod := range pods {
			rig.Equal(b.Rig, "watches, of the set and of evictions", pod.Link.Watches(), 2)
			rig.Equal(b.Rig, "the log", pod.Log.String(), "")
		}
	})
}

func TestARollingRestartMovesEachShareOutAndIn(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pods, runs := b.startFleet(5, 60)
		fleet.Starts()
		for i := range pods {
			b.OK(pods[i].Shutdown(b.Ctx))
			b.OK(runs[i].Wait())
			fleet.Balanced(0, 60, slices.Delete(slices.Clone(pods), i, i+1)...)
			owners := fleet.Owners()
			pods[i] = b.Pod()
			fleet.Join(pods[i], 60)
			fleet.Balanced(time.Second, 60, pods...)
			rig.Equal(b.Rig, "moves", fleet.Starts(), 2*12)
			b.Is(context.Cause(owners[fleet.Share(pods[i])[0]].Ctx), sdk.ErrMoved)
		}
	})
}

func TestAnExitIsNotHeldUpByADeadOldestMember(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pods, runs := b.startFleet(4, 12)
		pods[0].Link.Cut()
		runs[3].Cancel()
		b.Within(time.Second, "the two that are left have their shares", func() bool {
			return len(fleet.Share(pods[1])) == 4 && len(fleet.Share(pods[2])) == 4
		})
		fleet.Balanced(lease, 12, pods[1], pods[2])
	})
}

func TestAMemberThatHearsNothingPublishesOnePlanAtMost(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pods, _ := b.startFleet(2, 12)
		before := pods[0].Link.Count(rig.Enqueue)
		pods = append(pods, b.Pod())
		fleet.Join(pods[2], 12)
		b.at(b.now() + time.Millisecond)
		pods[0].Link.Mute()
		b.at(b.now() + 2*interval)
		rig.Equal(b.Rig, "plans published", pods[0].Link.Count(rig.Enqueue)-before, 1)
		pods[0].Link.Heal()
		fleet.Balanced(time.Second, 12, pods...)
	})
}

func TestAFunctionThatEndsEarlyIsRunAgainWithBackOffWhileOthersCarryOn(t *testing.T) {
	each(t, map[string]func() error{
		"nil":    func() error { return nil },
		"error":  func() error { return errWork },
		"Goexit": func() error { runtime.Goexit(); return nil },
	}, func(b *bench, end func() error) {
		fleet, pod := b.Fleet(), b.Pod()
		fleet.JoinWith(pod, 3, func(ctx context.Context, number int) error {
			if number == 1 {
				return end()
			}
			return untilTold(ctx)
		})
		b.at(time.Minute)
		// Six pauses lead up to the longest, which lasts from 2.5 to 5 s.
		starts := fleet.Starts() - 2
		b.True(starts >= 17 && starts <= 30, "it ran %d times in a minute", starts)
		b.True(slices.Equal(fleet.Share(pod), []int{0, 2}), "the pod works on %v", fleet.Share(pod))
		logged := strings.Contains(pod.Log.String(), `partition=1 error="the work failed"`)
		rig.Equal(b.Rig, "an error was logged", logged, strings.HasSuffix(b.Name(), "error"))
	})
}

func TestAStuckFunctionWhoseHoldWasLostIsNotRunBesideItself(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pod := b.Fleet(), b.Pod()
		stuck, free := context.WithCancel(b.Ctx)
		defer free()
		fleet.JoinWith(pod, 3, func(ctx context.Context, number int) error {
			if number == 1 {
				<-stuck.Done()
			}
			return untilTold(ctx)
		})
		fleet.Balanced(time.Second, 3, pod)
		b.mem.Revoke(store.KindPartitionSet, rig.FleetName)
		b.at(2 * lease)
		b.True(slices.Equal(fleet.Share(pod), []int{0, 2}), "the pod works on %v", fleet.Share(pod))
		free()
		fleet.Balanced(0, 3, pod)
	})
}

func TestAFleetRecoversFromWhatAnOperatorTakesAway(t *testing.T) {
	for name, as := range flavours {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				fleet, pods, _ := b.startFleet(3, 6, meansToPoll)
				work := fleet.Owners()[2].Ctx
				b.mem.TakeAway(store.KindPartitionSet, rig.FleetName)
				b.Ends(work, time.Second, sdk.ErrLost)
				b.at(b.now() + time.Second)
				fleet.Balanced(time.Second, 6, pods...)
				b.Queued(partitionSet, 3+1)
			})
		})
	}
}

func TestRunRidesOutAStoreThatRefusesItsWatch(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pod := b.Fleet(), b.Pod()
		pod.Link.Always(rig.WatchQueue, rig.Fail(store.ErrRefused))
		run := fleet.Join(pod, 3)
		b.at(time.Minute)
		run.Blocked()
		b.True(strings.Contains(pod.Log.String(), "joining again"), "the log is %q", pod.Log)
		pod.Link.Heal()
		fleet.Balanced(rig.Bound+time.Second, 3, pod)
	})
}

func TestAPartitionsHoldIsFoundUnderALockOfTheSameName(t *testing.T) {
	bubble(t, func(b *bench) {
		fleet, pods, _ := b.startFleet(1, 1)
		resource, ctx := partition.Resource(rig.FleetName, 0), fleet.Owners()[0].Ctx
		ctx = b.Held(pods[0].Lock(resource.Name).Acquire(ctx)).Context()
		hold, _ := pods[0].Partitions(rig.FleetName, 1).HoldFrom(ctx)
		fenced, err := hold.FenceClaim()
		b.OK(err)
		rig.Equal(b.Rig, "the claim that is fenced", fenced.Key, b.Claims(resource)[0].Key)
		_, found := pods[0].Partitions("other", 1).HoldFrom(ctx)
		b.True(!found, "found a hold on another set")
	})
}

// The fleet checks exclusion and tokens all along.
func TestAFleetSettlesAfterRandomFaults(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(strconv.Itoa(int(seed)), func(t *testing.T) {
			t.Parallel()
			bubbleOn(t, []flavour{whole, mirrored, polled}[seed%3], func(b *bench) {
				random := rand.New(rand.NewPCG(seed, 0))
				fleet, pods, runs := b.startFleet(5, 16, sdk.WithLease(2*time.Second), meansToPoll)
				for range 40 {
					switch i := random.IntN(len(pods)); random.IntN(8) {
					case 0:
						pods[i].Link.Cut()
					case 1:
						pods[i].Link.Mute()
					case 2:
						pods[i].Link.Always(rig.Enqueue, rig.SlowReply(300*time.Millisecond))
					case 3:
						pods[i].Link.Next(rig.Enqueue, rig.DropReply, rig.Twice)
					case 4, 5:
						runs[i].Cancel()
						runs[i] = fleet.Join(pods[i], 8+8*random.IntN(3))
					default:
						pods[i].Link.Heal()
					}
					time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
				}
				for i, pod := range pods {
					pod.Link.Heal()
					runs[i].Cancel()
					fleet.Join(pod, 16)
				}
				b.at(b.now() + 10*time.Second)
				fleet.Balanced(0, 16, pods...)
				b.Queued(partitionSet, 5+1)
			})
		})
	}
}
