package sdk_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

const tenth = 100 * time.Millisecond

// lateness is that of the call which was furthest behind its tick, leaving out those for the tick except.
func (l *tickLog) lateness(except time.Duration) (late time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, run := range l.runs {
		if run.due != except {
			late = max(late, run.at-run.due)
		}
	}
	return late
}

func (l *tickLog) hasCaughtUp() {
	l.Helper()
	due := l.schedule().After.Sub(l.start)
	l.True(l.now()-due < 6*time.Second, "at %v the last tick is %v", l.now(), due)
}

func TestAFleetThatIsKilledAndRestartedReplaysNoTicks(t *testing.T) {
	each(t, map[string]error{"the killed tick succeeds": nil, "it fails": errWork}, func(b *bench, result error) {
		killed := b.Pod()
		b.tickLog(untilTold).join(killed, sdk.Every(tenth))
		b.at(tenth)
		killed.Link.Cut()
		b.at(2 * time.Second)
		var calls atomic.Int32
		log := b.tickLog(func(context.Context) error {
			if calls.Add(1) == 1 {
				return result
			}
			return nil
		})
		log.join(b.Pod(), sdk.Every(tenth))
		log.join(b.Pod(), sdk.Every(tenth))
		b.at(lease + 5*time.Second)
		log.hasCaughtUp()
		b.True(log.lateness(tenth) < tenth, "a tick ran %v late", log.lateness(tenth))
	})
}

func TestAFleetThatWasCutOffRunsOnlyTheLatestTick(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pods := b.tickLog(rig.Nothing), []*rig.Pod{b.Pod(), b.Pod()}
		for _, pod := range pods {
			log.join(pod, sdk.Every(tenth))
		}
		for _, pod := range pods {
			pod.Link.Down(rig.ErrInjected)
		}
		b.at(time.Minute)
		for _, pod := range pods {
			pod.Link.Heal()
		}
		b.at(time.Minute + 10*time.Second)
		log.hasCaughtUp()
		b.True(log.lateness(0) < tenth, "a tick ran %v late", log.lateness(0))
	})
}

func TestAScheduleThatCannotKeepUpGathersNoBacklog(t *testing.T) {
	each(t, map[string]func(*bench) (*tickLog, *rig.Pod){
		"its attempts add up": func(b *bench) (*tickLog, *rig.Pod) { return b.tickLog(taking(tenth/2, errWork)), b.Pod() },
		"its writes add up": func(b *bench) (*tickLog, *rig.Pod) {
			pod := b.Pod()
			pod.Link.Always(rig.WriteSchedule, rig.SlowReply(tenth))
			return b.tickLog(rig.Nothing), pod
		},
	}, func(b *bench, slow func(*bench) (*tickLog, *rig.Pod)) {
		log, pod := slow(b)
		log.join(pod, sdk.Every(tenth))
		b.at(lease)
		log.hasCaughtUp()
		b.True(log.lateness(0) < 6*time.Second, "a tick ran %v late", log.lateness(0))
	})
}

func TestAClockThatIsTurnedBackDoesNotMakeEveryTickLate(t *testing.T) {
	bubble(t, func(b *bench) {
		var ahead atomic.Int64
		ahead.Store(int64(48 * time.Hour))
		// Each reading is a little after the timer that led to it, as on a real clock.
		clock := func() time.Time { return time.Now().Add(time.Duration(ahead.Load()) + time.Millisecond) }
		log := b.tickLog(rig.Nothing)
		log.joinWithClock(b.Pod(), clock, sdk.Every(time.Second), sdk.WithCatchUp(0))
		ahead.Store(0)
		b.at(tenth)
		ahead.Store(int64(tenth))
		b.at(1500 * time.Millisecond)
		ahead.Store(int64(2 * tenth))
		b.at(2 * time.Second)
		rig.Equal(b.Rig, "the outcome", b.schedule().Runs[0].Outcome, store.RunSucceeded)
	})
}

// A job that finishes its work in spite of a shutdown has no other way to say so, and would be repeated.
func TestNilIsASuccessEvenDuringAShutdown(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pod := b.tickLog(func(ctx context.Context) error { <-ctx.Done(); return nil }), b.Pod()
		log.join(pod, minutely)
		log.join(b.Pod(), minutely)
		log.by(time.Minute, tickRun{"pod-a", time.Minute, time.Minute})
		b.OK(pod.Shutdown(b.Ctx))
		log.by(2*time.Minute - 1)
		rig.Equal(b.Rig, "the last success", b.schedule().LastSuccess.Due.Sub(b.start), time.Minute)
	})
}
