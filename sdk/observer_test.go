package sdk_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

// recorder is an observer that lists what it is told.
type recorder struct {
	// react, if set, runs after each event.
	react func(event string)

	mu     sync.Mutex
	events []string
}

type span struct{}

func (r *recorder) note(format string, args ...any) {
	event := fmt.Sprintf(format, args...)
	r.mu.Lock()
	r.events = append(r.events, event)
	r.mu.Unlock()
	if r.react != nil {
		r.react(event)
	}
}

func (r *recorder) WaitStarted(_ context.Context, res store.Resource) func(error) {
	r.note("wait %s", res.Kind)
	return func(err error) { r.note("waited %d", sdk.Code(err)) }
}

func (r *recorder) HoldStarted(ctx context.Context, res store.Resource, token int64) (context.Context, func(error)) {
	r.note("hold %s", res.Kind)
	return context.WithValue(ctx, span{}, token), func(err error) { r.note("held %d", sdk.Code(err)) }
}

func (r *recorder) Renewed(took time.Duration, err error) { r.note("renewed %v %v", took, err) }

func (r *recorder) StoreFailed(operation string, err error) { r.note("failed %s %v", operation, err) }

// saw checks the events since it was last called.
func (b *bench) saw(r *recorder, want ...string) {
	b.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	b.True(slices.Equal(r.events, want), "observed %q, want %q", r.events, want)
	r.events = nil
}

func TestObserverSeesWaitsAndHolds(t *testing.T) {
	bubble(t, func(b *bench) {
		r, second := &recorder{}, &recorder{}
		pod := b.Pod(sdk.WithObserver(r), sdk.WithObserver(second))
		h := b.Take(pod.Lock("job"))
		b.saw(r, "wait lock", "waited 0", "hold lock")
		b.saw(second, "wait lock", "waited 0", "hold lock")
		b.True(h.Context().Value(span{}) == h.Token(), "the hold's context lacks the observer's value")

		b.Busy(pod.Lock("job"))
		b.saw(r, "wait lock", "waited 40960")
		b.OK(pod.Lock("job").Do(h.Context(), rig.Nothing))
		b.saw(r, "wait lock", "waited 0")
		b.OK(h.Release())
		b.Is(h.Release(), sdk.ErrReleased)
		b.saw(r, "held 0")

		latch, err := pod.Latch(b.Ctx, "job", 1, time.Hour)
		b.OK(err)
		b.Is(latch.TryAwait(b.Ctx, time.Second), sdk.ErrTimeout)
		b.saw(r, "wait latch", "waited 40960")
	})
}

func TestObserverAndLogHearOfALossOnce(t *testing.T) {
	each(t, map[string]func(*bench){
		"told":             func(b *bench) { b.mem.Lose(store.KindLock, "job") },
		"found by Release": func(b *bench) { b.mem.TakeAway(store.KindLock, "job") },
	}, func(b *bench, lose func(*bench)) {
		r := &recorder{}
		pod := b.Pod(sdk.WithObserver(r))
		h := b.Take(pod.Lock("job"))
		lose(b)
		b.Settle()
		b.Is(h.Release(), sdk.ErrLost)
		b.saw(r, "wait lock", "waited 0", "hold lock", "held 50360")
		log := pod.Log.String()
		b.True(strings.Count(log, "\n") == 1 && strings.Contains(log, "job") && strings.Contains(log, "lost"), "logged %q", log)
	})
}

func TestObserverSeesRenewalsAndFailures(t *testing.T) {
	bubble(t, func(b *bench) {
		r := &recorder{}
		pod := b.Pod(sdk.WithObserver(r))
		pod.Link.Next(rig.Enqueue, rig.Fail(rig.ErrInjected))
		b.Take(pod.Lock("job"))
		b.saw(r, "wait lock", "failed enqueue injected fault", "waited 0", "hold lock")
		pod.Link.Next(rig.Renew, rig.Fail(rig.ErrInjected), rig.SlowReply(7*time.Millisecond))
		b.at(2*interval - 1)
		b.saw(r, "renewed 0s injected fault", "failed renew injected fault", "renewed 7ms <nil>")
	})
}

// stuckWriter blocks until its channel is closed.
type stuckWriter <-chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestAStuckObserverOrLoggerCostsNoLeaseAndDelaysNoLoss(t *testing.T) {
	each(t, map[string]func(<-chan struct{}) sdk.Option{
		"observer": func(freed <-chan struct{}) sdk.Option {
			return sdk.WithObserver(&recorder{react: func(event string) {
				if !strings.HasPrefix(event, "wait") && !strings.HasPrefix(event, "hold") {
					<-freed
				}
			}})
		},
		"logger": func(freed <-chan struct{}) sdk.Option {
			return sdk.WithLogger(slog.New(slog.NewTextHandler(stuckWriter(freed), nil)))
		},
	}, func(b *bench, stuck func(<-chan struct{}) sdk.Option) {
		pod := b.Pod(stuck(b.Ctx.Done()))
		kept, limited := b.Take(pod.Lock("kept")), b.Take(pod.Lock("job", sdk.WithMaxHold(time.Minute)))
		pod.Link.Next(rig.Renew, rig.Fail(rig.ErrInjected))
		b.endsAt(limited.Context(), time.Minute, sdk.ErrLost)
		b.freedAt(job, time.Minute+margin)
		b.at(time.Hour)
		b.OK(kept.Err())
		pod.Link.Cut()
		b.Ends(kept.Context(), lease-margin, sdk.ErrLost)
	})
}

func TestASlowObserverDelaysOnlyItsOwnCall(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithObserver(&recorder{react: func(event string) {
			if strings.HasSuffix(event, "semaphore") {
				time.Sleep(time.Hour)
			}
		}}))
		slow := b.Work(pod.Semaphore("job", 1).Do)
		for _, during := range []time.Duration{time.Minute, time.Hour + time.Minute} {
			b.at(during)
			b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing))
			b.timeIs(during)
		}
		b.OK(slow.Entered(time.Hour).Err())
		b.OK(slow.Finish(nil))
	})
}

func TestAPanickingObserverIsLoggedAndHarmsNothing(t *testing.T) {
	for _, at := range []string{"wait ", "waited", "hold ", "held", "renewed", "failed"} {
		t.Run(at, func(t *testing.T) {
			bubble(t, func(b *bench) {
				pod := b.Pod(sdk.WithObserver(&recorder{react: func(event string) {
					if strings.HasPrefix(event, at) {
						panic("observer bug")
					}
				}}))
				pod.Link.Next(rig.Enqueue, rig.Fail(rig.ErrInjected))
				h := b.Take(pod.Lock("job"))
				b.at(3 * lease)
				b.OK(h.Context().Err())
				b.OK(h.Release())
				b.Queued(job, 0)
				b.True(strings.Contains(pod.Log.String(), "observer bug"), "logged %q", pod.Log)
			})
		})
	}
}

func TestAnObserverMayCallTheClient(t *testing.T) {
	bubble(t, func(b *bench) {
		r := &recorder{}
		pod := b.Pod(sdk.WithObserver(r))
		r.react = func(string) { _ = pod.Ping(b.Ctx) }
		h := b.Take(pod.Lock("job", sdk.WithMaxHold(interval+time.Second)))
		b.at(2*interval - 1)
		b.Is(h.Release(), sdk.ErrLost)
		rig.Equal(b.Rig, "pings", pod.Link.Count(rig.Ping), 5)
	})
}

func TestAHealthyClientLogsNothing(t *testing.T) {
	for name, as := range flavours {
		t.Run(name, func(t *testing.T) {
			bubbleOn(t, as, func(b *bench) {
				pods := []*rig.Pod{b.Pod(meansToPoll), b.Pod(meansToPoll)}
				for _, p := range rig.Primitives {
					first := b.Work(p.On(pods[0].Client, "job"))
					first.Entered(0)
					quitter, next := b.Work(p.On(pods[1].Client, "job")), b.Work(p.On(pods[1].Client, "job"))
					b.Is(p.On(pods[1].Client, "job", sdk.WithWait(lease))(b.Ctx, rig.Nothing), sdk.ErrTimeout)
					quitter.Cancel()
					b.Is(first.Finish(errWork), errWork)
					next.Entered(time.Second)
					b.OK(next.Finish(nil))
					b.Is(quitter.Wait(), sdk.ErrInterrupted)
					b.Queued(p.Resource("job"), 0)
				}
				latch, err := pods[0].Latch(b.Ctx, "job", 1, time.Second)
				b.OK(err)
				b.Is(latch.Await(b.Ctx), sdk.ErrLatchExpired)
				for _, pod := range pods {
					b.OK(pod.Shutdown(b.Ctx))
					rig.Equal(b.Rig, "the log", pod.Log.String(), "")
				}
			})
		})
	}
}

func TestAnOutageIsLoggedWithoutAFlood(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		pod.Link.Down(rig.ErrInjected)
		for i := range 50 {
			b.Work(pod.Lock(fmt.Sprint("job", i), sdk.WithWait(sdk.Forever)).Do)
		}
		b.at(time.Minute)
		log := pod.Log.String()
		b.True(strings.Contains(log, rig.ErrInjected.Error()) && strings.Count(log, "\n") <= 60, "logged %q", log)
	})
}
