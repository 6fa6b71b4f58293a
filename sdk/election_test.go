package sdk_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// lastError observes an election to the end.
func lastError(ctx context.Context, pod *rig.Pod) (last error) {
	for _, err := range pod.Election("job").Observe(ctx) {
		last = err
	}
	return last
}

func TestATermCarriesItsToken(t *testing.T) {
	bubble(t, func(b *bench) {
		election := b.Pod().Election("job")
		b.OK(election.Lead(b.Ctx, "", func(ctx context.Context) error {
			term, held := election.HoldFrom(ctx)
			leader, found, err := election.Leader(ctx)
			b.True(held && found && leader.Token == term.Token(), "the leader is %+v, and the term's token %d", leader, term.Token())
			return err
		}))
	})
}

func TestASlowObserverOfAnElectionSkipsToTheLatestLeader(t *testing.T) {
	for name, as := range flavours {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				election, observer := b.Pod().Election("job"), b.Pod()
				b.Go(func(ctx context.Context) (err error) {
					for _, value := range []string{"a", "b", "c"} {
						err = election.Lead(ctx, value, func(context.Context) error { time.Sleep(time.Second); return nil })
					}
					return err
				})
				b.Settle()
				var seen []string
				for leader, err := range observer.Election("job").Observe(b.Ctx) {
					b.OK(err)
					if seen = append(seen, leader.Value); leader.Value == "" {
						break
					}
					time.Sleep(2500 * time.Millisecond)
				}
				b.True(slices.Equal(seen, []string{"a", "c", ""}), "saw %q", seen)
				b.Settle()
				rig.Equal(b.Rig, "open watches after the loop", observer.Link.Watches(), 0)
			})
		})
	}
}

func TestObserveEndsWithItsContextOrItsClient(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		observe := func(ctx context.Context) error { return lastError(ctx, pod) }
		cancelled, closed := b.Go(observe), b.Go(observe)
		b.Settle()
		cancelled.Cancel()
		b.Is(cancelled.Wait(), sdk.ErrInterrupted, context.Canceled)
		closed.Blocked()
		b.OK(pod.Shutdown(b.Ctx))
		b.Is(closed.Wait(), sdk.ErrClosed)
	})
}
