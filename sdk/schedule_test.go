package sdk_test

import (
	"context"
	"errors"
	"math/big"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func TestATickCostsTwoWritesInAFleetOf200(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pods := b.tickLog(taking(time.Millisecond, nil)), make([]*rig.Pod, 200)
		for i := range pods {
			pods[i] = b.Pod()
			log.join(pods[i], sdk.Every(time.Second))
		}
		calls := func(ops ...rig.Op) (n int) {
			for _, pod := range pods {
				n += pod.Link.Count(ops...)
			}
			return n
		}
		before, writes := calls(), calls(rig.WriteSchedule)
		log.by(2500*time.Millisecond, tickRun{"pod-a", time.Second, time.Second}, tickRun{"pod-a", 2 * time.Second, 2 * time.Second})
		rig.Equal(b.Rig, "writes of the record", calls(rig.WriteSchedule)-writes, 4)
		rig.Equal(b.Rig, "calls of any kind", calls()-before, 4)
		rig.Equal(b.Rig, "the log", pods[0].Log.String(), "")
	})
}

func TestAFailingTickIsTriedOverTheFleetWithBackOff(t *testing.T) {
	bubble(t, func(b *bench) {
		log := b.tickLog(taking(time.Second, errors.New(strings.Repeat("é", 300))))
		for range 5 {
			log.join(b.Pod(), minutely, sdk.WithAttempts(4))
		}
		log.by(2*time.Minute,
			tickRun{"pod-a", time.Minute, 60 * time.Second}, tickRun{"pod-b", time.Minute, 62 * time.Second},
			tickRun{"pod-c", time.Minute, 65 * time.Second}, tickRun{"pod-d", time.Minute, 70 * time.Second},
			tickRun{"pod-e", 2 * time.Minute, 2 * time.Minute})
		got := b.schedule().Runs[0]
		rig.Equal(b.Rig, "the record", got, store.ScheduleRun{
			Due: b.start.Add(time.Minute).UTC(), Attempts: 4, Outcome: store.RunFailed, Owner: "pod-d", Token: got.Token,
			Started: b.start.Add(70 * time.Second).UTC(), Took: time.Second, Error: strings.Repeat("é", 256),
		})
	})
}

func TestTheRecordKeepsTenRunsAndTheLastSuccess(t *testing.T) {
	bubble(t, func(b *bench) {
		b.tickLog(func(context.Context) error {
			if b.now() > time.Second {
				return errWork
			}
			return nil
		}).join(b.Pod(sdk.WithAttempts(1)), sdk.Every(time.Second))
		b.at(20 * time.Second)
		s := b.schedule()
		b.True(len(s.Runs) == 10 && s.Runs[0].Due.Sub(b.start) == 20*time.Second && s.LastSuccess.Due.Sub(b.start) == time.Second &&
			s.Next.Sub(b.start) == 21*time.Second, "the record is %+v", s)
	})
}

func TestOnlyTheLatestTickRunsAfterAllWereDown(t *testing.T) {
	bubble(t, func(b *bench) {
		log, secondly := b.tickLog(rig.Nothing), sdk.Every(time.Second)
		b.at(1500 * time.Millisecond)
		b.stop(log.join(b.Pod(), secondly))
		log.by(5500 * time.Millisecond) // The first use caught nothing up.
		first, second := log.join(b.Pod(), secondly), log.join(b.Pod(), secondly)
		log.by(5600*time.Millisecond, tickRun{"pod-b", 5 * time.Second, 5500 * time.Millisecond})
		b.stop(first)
		b.stop(second)

		b.at(8500 * time.Millisecond)
		strict := b.Pod()
		log.join(strict, secondly, sdk.WithCatchUp(0))
		log.by(9*time.Second, tickRun{"pod-d", 9 * time.Second, 9 * time.Second})
		rig.Equal(b.Rig, "the tick before", b.schedule().Runs[1].Outcome, store.RunMissed)
		b.True(strings.Contains(strict.Log.String(), "missed"), "the log has %q", strict.Log)
	})
}

func TestEachTickRunsOnceWithClocksAMinuteApart(t *testing.T) {
	bubble(t, func(b *bench) {
		const s = time.Second
		log, when := b.tickLog(rig.Nothing), sdk.Every(20*s)
		slow := log.join(b.Pod(), when)
		fast := log.joinWithClock(b.Pod(), func() time.Time { return time.Now().Add(time.Minute) }, when)
		log.join(b.Pod(), when)
		log.by(30*s, tickRun{"pod-a", 20 * s, 20 * s})
		b.stop(slow)
		log.by(50*s, tickRun{"pod-b", 40 * s, 30 * s}, tickRun{"pod-b", 60 * s, 30 * s}, tickRun{"pod-b", 80 * s, 30 * s},
			tickRun{"pod-b", 100 * s, 40 * s})
		b.stop(fast)
		log.by(120*s, tickRun{"pod-c", 120 * s, 120 * s})
	})
}

func TestAClockThatJumpsDoesNotSleepThroughATick(t *testing.T) {
	bubble(t, func(b *bench) {
		var jump atomic.Int64
		log := b.tickLog(rig.Nothing)
		log.joinWithClock(b.Pod(), func() time.Time { return time.Now().Add(time.Duration(jump.Load())) }, sdk.Every(24*time.Hour))
		b.at(time.Minute)
		jump.Store(int64(25 * time.Hour))
		log.by(2*time.Minute, tickRun{"pod-a", 24 * time.Hour, time.Minute + time.Second})
	})
}

func TestTicksNeverOverlap(t *testing.T) {
	bubble(t, func(b *bench) {
		log := b.tickLog(taking(150*time.Second, nil))
		log.join(b.Pod(), minutely)
		log.join(b.Pod(), minutely)
		log.by(4*time.Minute, tickRun{"pod-a", time.Minute, time.Minute}, tickRun{"pod-a", 3 * time.Minute, 210 * time.Second})
	})
}

func TestTicksThatWaitedForADeadHolderAllRun(t *testing.T) {
	bubble(t, func(b *bench) {
		log, victim, when := b.tickLog(rig.Nothing), b.Pod(), sdk.Every(12*time.Second)
		log.join(victim, when)
		log.join(b.Pod(), when)
		victim.Link.Cut()
		log.by(lease, tickRun{"pod-b", 12 * time.Second, lease}, tickRun{"pod-b", 24 * time.Second, lease})
	})
}

func TestASuccessIsRecordedAcrossAnOutage(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pod := b.tickLog(taking(time.Second, nil)), b.Pod()
		log.join(pod, minutely)
		log.by(time.Minute, tickRun{"pod-a", time.Minute, time.Minute})
		pod.Link.Down(rig.ErrInjected)
		b.at(time.Minute + 15*time.Second)
		pod.Link.Heal()
		log.by(2*time.Minute - 1)
		rig.Equal(b.Rig, "attempts", b.schedule().LastSuccess.Attempts, 1)
	})
}

func TestNoJobStartsUntilItsAttemptIsStored(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pod := b.tickLog(rig.Nothing), b.Pod()
		run := log.join(pod, minutely)
		pod.Link.Always(rig.WriteSchedule, rig.Fail(store.ErrRefused))
		log.by(90 * time.Second)
		b.True(pod.Link.Count(rig.WriteSchedule) < 20, "%d writes were tried", pod.Link.Count(rig.WriteSchedule))
		pod.Link.Heal()
		b.at(100 * time.Second)
		rig.Equal(b.Rig, "the last success", b.schedule().LastSuccess.Due.Sub(b.start), time.Minute)
		b.stop(run)
	})
}

func TestEveryWayOfStoppingGivesTheAttemptBack(t *testing.T) {
	each(t, map[string]func(*bench, *rig.Pod, *rig.Task){
		"the context": func(_ *bench, _ *rig.Pod, run *rig.Task) { run.Cancel() },
		"Shutdown":    func(b *bench, pod *rig.Pod, _ *rig.Task) { b.OK(pod.Shutdown(b.Ctx)) },
		"Close":       func(b *bench, pod *rig.Pod, _ *rig.Task) { b.OK(pod.Close()) },
	}, func(b *bench, stop func(*bench, *rig.Pod, *rig.Task)) {
		log, pod := b.tickLog(taking(time.Hour, nil)), b.Pod()
		run := log.join(pod, minutely, sdk.WithAttempts(1))
		log.by(5*time.Minute, tickRun{"pod-a", time.Minute, time.Minute})
		log.join(b.Pod(), minutely, sdk.WithAttempts(1), sdk.WithCatchUp(time.Second))
		stop(b, pod, run)
		b.OK(run.Wait())
		log.by(5*time.Minute, tickRun{"pod-b", time.Minute, 5 * time.Minute})
	})
}

func TestMaxHoldLimitsEachAttemptAndNotTheWait(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithMaxHold(time.Second))
		b.tickLog(func(ctx context.Context) error {
			if hold, ok := sdk.HoldFrom(ctx); !ok || hold.Deadline().Sub(b.start) != b.now()+time.Second {
				b.Errorf("the job's context has the hold %v", hold)
			}
			if b.now() == 3*time.Minute {
				<-ctx.Done()
			}
			return nil
		}).join(pod, minutely, sdk.WithAttempts(1))
		b.at(3 * time.Minute)
		rig.Equal(b.Rig, "claims", pod.Link.Count(rig.Enqueue), 1)
		b.at(4 * time.Minute)
		runs := b.schedule().Runs
		b.True(runs[0].Outcome == store.RunSucceeded && runs[1].Outcome == store.RunLost && runs[1].Took == time.Second &&
			strings.Contains(runs[1].Error, "WithMaxHold"), "the runs are %+v", runs)
	})
}

func TestAPanicReleasesTheScheduleAndCostsAnAttempt(t *testing.T) {
	bubble(t, func(b *bench) {
		pod, log := b.Pod(), b.tickLog(rig.Nothing)
		b.Go(func(ctx context.Context) error {
			defer func() { _ = recover() }()
			return pod.Schedule("job", minutely).Run(ctx, func(context.Context, time.Time) error { panic("bug") })
		})
		b.Queued(scheduleJob, 1)
		log.join(b.Pod(), minutely)
		log.by(90*time.Second, tickRun{"pod-b", time.Minute, 61 * time.Second})
		rig.Equal(b.Rig, "attempts", b.schedule().LastSuccess.Attempts, 2)
	})
}

func TestPodsAgreeOnATimetableThatCountsFromWhenItIsAsked(t *testing.T) {
	bubble(t, func(b *bench) {
		log, when := b.tickLog(rig.Nothing), timetable(func(after time.Time) time.Time { return after.Add(time.Minute) })
		b.at(7 * time.Second)
		first := log.join(b.Pod(), when)
		b.at(30 * time.Second)
		log.join(b.Pod(), when)
		log.by(100*time.Second, tickRun{"pod-a", 67 * time.Second, 67 * time.Second})
		b.stop(first)
		log.by(3*time.Minute, tickRun{"pod-b", 127 * time.Second, 127 * time.Second})
	})
}

func TestATimetableThatEndsLeavesTheScheduleToOthers(t *testing.T) {
	bubble(t, func(b *bench) {
		log, pod := b.tickLog(rig.Nothing), b.Pod()
		ending := log.join(pod, timetable(func(after time.Time) time.Time {
			if only := b.start.Add(time.Second); after.Before(only) {
				return only
			}
			return time.Time{}
		}))
		log.join(b.Pod(), minutely)
		log.by(time.Minute, tickRun{"pod-a", time.Second, time.Second}, tickRun{"pod-b", time.Minute, time.Minute})
		ending.Blocked()
		b.True(strings.Contains(pod.Log.String(), "no more ticks"), "the log has %q", pod.Log)
		b.stop(ending)
	})
}

func TestTheDueTimeIsInTheTimetablesZone(t *testing.T) {
	bubble(t, func(b *bench) {
		zone := time.FixedZone("far east", 13*60*60)
		ctx, stop := context.WithCancel(b.Ctx)
		defer stop()
		when := timetable(func(after time.Time) time.Time { return minutely.Next(after).In(zone) })
		var got time.Time
		b.OK(b.Pod().Schedule("job", when).Run(ctx, func(_ context.Context, due time.Time) error { got = due; stop(); return nil }))
		rig.Equal(b.Rig, "due", got.Format(time.TimeOnly), "13:01:00")
	})
}

func TestAScheduleReturnsWhatTryingAgainCannotMend(t *testing.T) {
	job := func(context.Context, time.Time) error { return nil }
	bubble(t, func(b *bench) {
		pod := b.Pod()
		for says, s := range map[string]*sdk.Schedule{
			"nil":          pod.Schedule("job", nil),
			"is nil":       pod.Schedule("job", timetable(nil)),
			"Every":        pod.Schedule("job", sdk.Every(0)),
			"no tick":      pod.Schedule("job", timetable(func(time.Time) time.Time { return time.Time{} })),
			"it gave":      pod.Schedule("job", timetable(func(after time.Time) time.Time { return after })),
			"WithAttempts": pod.Schedule("job", minutely, sdk.WithAttempts(0)),
			"WithCatchUp":  pod.Schedule("job", minutely, sdk.WithCatchUp(-1)),
			"WithKeep":     pod.Schedule("job", minutely, sdk.WithKeep(time.Hour)),
		} {
			err := s.Run(b.Ctx, job)
			b.Is(err, sdk.ErrInvalidArgument)
			b.Says(err, says)
		}
		b.Is(pod.Schedule("job", minutely).Run(b.Ctx, nil), sdk.ErrInvalidArgument)
		b.Is(pod.Schedule(" ", minutely).Run(b.Ctx, job), sdk.ErrInvalidKey)
		b.Is(pod.Lock("job", sdk.WithAttempts(1)).Do(b.Ctx, rig.Nothing), sdk.ErrInvalidArgument)

		b.tickLog(rig.Nothing).join(pod, minutely)
		b.OK(b.mem.WriteSchedule(b.Ctx, b.Claims(scheduleJob)[0], 9, []byte(`{"v":2}`), time.Hour))
		b.Says(pod.Schedule("job", minutely).Run(b.Ctx, job), `schedule "job"`, "cannot be read", "format version 2")
	})
	bubbleOn(t, mirrored, func(b *bench) {
		err := b.Pod().Schedule("job", minutely).Run(b.Ctx, job)
		b.Is(err, errors.ErrUnsupported)
		b.Says(err, "ScheduleKeeper")
	})
}

func TestTheRecordOutlastsAYearlyTickAndThenGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		mem := memstore.New(quiet)
		c, _ := sdk.New(mem)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		yearly := timetable(func(after time.Time) time.Time { return after.Add(365 * day) })
		if err := errors.Join(c.Schedule("job", yearly).Run(ctx, func(context.Context, time.Time) error { return nil }), c.Close()); err != nil {
			t.Fatal(err)
		}
		for _, want := range []int64{1, 1, 0} {
			time.Sleep(365 * day)
			if record, err := mem.ReadSchedule(t.Context(), "job"); err != nil || record.Version != want {
				t.Fatalf("got %+v, %v; want version %d", record, err, want)
			}
		}
	})
}

func TestEveryCountsFromTheUnixEpoch(t *testing.T) {
	nanos := func(at time.Time) *big.Int {
		n := new(big.Int).Mul(big.NewInt(at.Unix()), big.NewInt(1e9))
		return n.Add(n, big.NewInt(int64(at.Nanosecond())))
	}
	for _, d := range []time.Duration{time.Millisecond, 7 * time.Second, 1500*time.Millisecond + 1, 7 * 24 * time.Hour} {
		for _, after := range []time.Time{time.Unix(0, 0), time.Unix(-5, 1), time.Unix(1_800_000_000, 999_999_999), time.Unix(1<<36, 5)} {
			next := sdk.Every(d).Next(after)
			if gap := next.Sub(after); gap <= 0 || gap > d || new(big.Int).Mod(nanos(next), big.NewInt(int64(d))).Sign() != 0 {
				t.Errorf("every %v after %v is %v", d, after, next)
			}
		}
	}
}
