package sdk_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

func TestRenewalSchedule(t *testing.T) {
	type schedule struct {
		client, handle []sdk.Option
		every          time.Duration
	}
	each(t, map[string]schedule{
		"default":                 {every: interval},
		"a third of the lease":    {client: []sdk.Option{sdk.WithLease(9 * time.Second)}, every: 3 * time.Second},
		"a long lease":            {client: []sdk.Option{sdk.WithLease(time.Hour)}, every: interval},
		"the interval":            {client: []sdk.Option{sdk.WithWatchdogInterval(2 * time.Second)}, every: 2 * time.Second},
		"an interval is capped":   {client: []sdk.Option{sdk.WithWatchdogInterval(time.Hour)}, every: lease / 3},
		"the handle's own lease":  {[]sdk.Option{sdk.WithLease(time.Hour)}, []sdk.Option{sdk.WithLease(6 * time.Second)}, 2 * time.Second},
		"the handle's own period": {handle: []sdk.Option{sdk.WithWatchdogInterval(time.Second)}, every: time.Second},
	}, func(b *bench, s schedule) {
		pod := b.Pod(s.client...)
		// Slow replies must not push the schedule back.
		pod.Link.Always(rig.Renew, rig.SlowReply(100*time.Millisecond))
		h := b.Take(pod.Lock("job", s.handle...))
		b.at(4 * s.every)
		got, want := b.offsets(pod.Link.Calls(rig.Renew)), []time.Duration{s.every, 2 * s.every, 3 * s.every, 4 * s.every}
		b.True(slices.Equal(got, want), "renewed at %v, want %v", got, want)
		b.OK(h.Release())
	})
}

func TestHoldsShareOneLeaseForEachLength(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		b.at(time.Minute)
		rig.Equal(b.Rig, "calls of an unused client", pod.Link.Count(), 0)
		for i := range 100 {
			b.Take(pod.Lock(fmt.Sprint("job", i)))
			b.Take(pod.Semaphore("job", 100, sdk.WithLease(time.Minute)))
		}
		b.at(time.Minute + interval)
		rig.Equal(b.Rig, "grants", pod.Link.Count(rig.Grant), 2)
		rig.Equal(b.Rig, "renewals", pod.Link.Count(rig.Renew), 2)
	})
}

func TestDeadlineRunsFromTheSendOfTheGrant(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		pod.Link.Next(rig.Grant, rig.SlowReply(time.Second))
		h := b.Take(pod.Lock("job"))
		b.timeIs(time.Second)
		pod.Link.Cut()
		b.endsAt(h.Context(), lease-margin, sdk.ErrLost)
		b.LostTo(h.Err(), sdk.LossUnrenewed)
		b.freedAt(job, lease)
	})
}

func TestDeadlineRunsFromTheSendOfTheLastGoodRenewal(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		pod := b.Pod()
		ctx := b.Work(p.On(pod.Client, "job")).Entered(0)
		next := b.Work(p.On(b.Pod().Client, "job"))
		pod.Link.Next(rig.Renew, rig.SlowReply(3*time.Second))
		pod.Link.Always(rig.Renew, rig.Hang)
		b.endsAt(ctx, interval+lease-margin, sdk.ErrLost)
		next.Entered(margin)
		b.timeIs(interval + lease)
	})
}

func TestErrIsRightAtTheDeadlineItself(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		pod.Link.Cut()
		b.at(lease - margin - 1)
		b.OK(h.Err())
		time.Sleep(time.Nanosecond) // The client's own timer may not have run yet.
		b.Is(h.Err(), sdk.ErrLost)
	})
}

func TestRenewalsAreRetriedUntilTheDeadline(t *testing.T) {
	each(t, map[string]rig.Fault{"failing": rig.Fail(rig.ErrInjected), "silent": rig.Hang, "refused": rig.Fail(store.ErrRefused)},
		func(b *bench, fault rig.Fault) {
			pod := b.Pod()
			h := b.Take(pod.Lock("job"))
			pod.Link.Always(rig.Renew, fault)
			b.at(lease - margin - 2*time.Second)
			pod.Link.Heal()
			b.at(10 * lease)
			b.OK(h.Release())
			rig.Equal(b.Rig, "grants", pod.Link.Count(rig.Grant), 1)
		})
}

func TestSlowRenewalsKeepAHold(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		pod.Link.Always(rig.Renew, rig.SlowReply(7*time.Second))
		b.at(10 * lease)
		b.OK(h.Release())
	})
}

func TestLossIsFinalThoughTheLeaseLivesOn(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		h := b.Take(pod.Lock("job"))
		pod.Link.Always(rig.Renew, rig.DropReply)
		b.endsAt(h.Context(), lease-margin, sdk.ErrLost)
		pod.Link.Heal()
		b.freedAt(job, lease)
		fresh := b.Take(pod.Lock("job"))
		b.Is(h.Release(), sdk.ErrLost)
		b.at(10 * lease)
		b.OK(fresh.Release())
	})
}

func TestAReplyAfterTheDeadlineRevivesNothing(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithLease(3 * time.Second))
		h := b.Take(pod.Lock("job"))
		pod.Link.Always(rig.Renew, rig.SlowReply(1500*time.Millisecond))
		b.endsAt(h.Context(), 2400*time.Millisecond, sdk.ErrLost)
		b.at(2600 * time.Millisecond)
		b.Is(h.Err(), sdk.ErrLost)
	})
}

func TestAHolderLearnsOfRemovalAtItsNextRenewal(t *testing.T) {
	each(t, map[string]sdk.LossReason{"claim": sdk.LossRemoved, "lease": sdk.LossRevoked}, func(b *bench, reason sdk.LossReason) {
		h := b.Take(b.Pod().Lock("job"))
		b.at(time.Second)
		if reason == sdk.LossRemoved {
			b.mem.TakeAway(store.KindLock, "job")
		} else {
			b.mem.Revoke(store.KindLock, "job")
		}
		b.endsAt(h.Context(), interval, sdk.ErrLost)
		b.LostTo(h.Release(), reason)
	})
}

func TestAnEvictedHolderIsToldAtOnceAndHasItsMargin(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		work := b.Work(p.On(b.Pod().Client, "job"))
		ctx := work.Entered(0)
		b.at(time.Second)
		rig.Equal(b.Rig, "holders", b.mem.Lose(p.Kind, "job"), 1)
		b.Ends(ctx, 0, sdk.ErrLost)
		b.freedAt(p.Resource("job"), time.Second+margin)
		b.LostTo(work.Finish(nil), sdk.LossEvicted)
	})
}

func TestHoldLimits(t *testing.T) {
	type limit struct {
		opts []sdk.Option
		want time.Duration
	}
	for name, l := range map[string]limit{
		"max hold":                      {[]sdk.Option{sdk.WithMaxHold(95 * time.Second)}, 95 * time.Second},
		"no watchdog":                   {[]sdk.Option{sdk.WithWatchdog(false)}, lease - margin},
		"no watchdog, a shorter limit":  {[]sdk.Option{sdk.WithWatchdog(false), sdk.WithMaxHold(time.Second)}, time.Second},
		"no watchdog, and a longer one": {[]sdk.Option{sdk.WithWatchdog(false), sdk.WithMaxHold(time.Hour)}, lease - margin},
	} {
		t.Run(name, func(t *testing.T) {
			eachPrimitive(t, func(b *bench, p rig.Primitive) {
				const granted = time.Minute // The limit runs from the grant, not from the request.
				pod := b.Pod()
				bystander, first := b.Take(pod.Lock("bystander")), b.Work(p.On(pod.Client, "job"))
				first.Entered(0)
				limited := b.Work(p.On(pod.Client, "job", l.opts...))
				b.at(granted)
				b.OK(first.Finish(nil))
				b.endsAt(limited.Entered(0), granted+l.want, sdk.ErrLost)
				b.freedAt(p.Resource("job"), granted+l.want+margin)
				b.LostTo(limited.Finish(nil), sdk.LossMaxHold)
				b.OK(bystander.Release())
			})
		})
	}
}

func TestAHoldReleasedInTimeIsNotLostLater(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithMaxHold(time.Second))
		h := b.Take(pod.Lock("job"))
		b.at(time.Second - 1)
		b.OK(h.Release())
		b.at(time.Minute)
		b.IsNot(h.Err(), sdk.ErrLost)
		rig.Equal(b.Rig, "the log", pod.Log.String(), "")
	})
}

func TestAStrayClaimGoesWithinOneRenewalInterval(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		recording, requests := rig.Record(rig.Deliver)
		pod.Link.Next(rig.Enqueue, recording)
		b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing))
		b.at(time.Second)
		b.OK((<-requests)(b.Ctx))
		b.freedAt(job, interval)
	})
}

func TestTheSweepSparesAWriteInFlight(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		b.OK(pod.Lock("other").Do(b.Ctx, rig.Nothing))
		b.at(interval - time.Second/2)
		pod.Link.Next(rig.Enqueue, rig.SlowReply(time.Second))
		h := b.Take(pod.Lock("job"))
		b.at(5 * interval)
		b.OK(h.Release())
	})
}

func TestAStaleListOfClaimsCostsNoNewHold(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		old := b.Take(pod.Lock("job"))
		pod.Link.Next(rig.Claims, rig.SlowReply(time.Second))
		b.at(interval + time.Second/2)
		b.OK(old.Release())
		h := b.Take(pod.Lock("job"))
		b.at(5 * interval)
		b.OK(h.Release())
	})
}

func TestALongListOfClaimsIsGivenTimeToArrive(t *testing.T) {
	type outcome struct{ claims, requests int }
	each(t, map[string]outcome{"short": {1, 2}, "long": {1000, 1}}, func(b *bench, want outcome) {
		pod := b.Pod()
		for i := range want.claims {
			b.Take(pod.Lock(fmt.Sprint("job", i)))
		}
		pod.Link.Always(rig.Claims, rig.SlowReply(2050*time.Millisecond))
		b.at(2*interval - 1)
		rig.Equal(b.Rig, "requests for the list", pod.Link.Count(rig.Claims), want.requests)
	})
}

func TestIdleLeasesOfOddLengthsDoNotPileUp(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		kept := b.Take(pod.Lock("kept", sdk.WithLease(time.Minute)))
		for i := range 20 {
			b.OK(pod.Lock("job", sdk.WithLease(lease+time.Duration(i)*time.Second)).Do(b.Ctx, rig.Nothing))
		}
		b.at(5 * time.Minute)
		rig.Equal(b.Rig, "open leases", pod.Link.Count(rig.Grant)-pod.Link.Count(rig.Close), 2)
		b.OK(pod.Lock("job", sdk.WithLease(lease+1)).Do(b.Ctx, rig.Nothing))
		b.OK(kept.Release())
		rig.Equal(b.Rig, "the log", pod.Log.String(), "")
	})
}

func TestComputedLeaseLengthsShareALeaseThatIsNoShorter(t *testing.T) {
	bubble(t, func(b *bench) {
		const asked = 7300 * time.Millisecond
		pod := b.Pod()
		for i := range time.Duration(2000) {
			b.Take(pod.Lock(fmt.Sprint("job", i), sdk.WithLease(asked-i), sdk.WithWatchdogInterval(time.Second+i)))
		}
		rig.Equal(b.Rig, "grants", pod.Link.Count(rig.Grant), 1)
		b.Take(pod.Lock("job", sdk.WithLease(asked-1), sdk.WithWatchdogInterval(time.Second)))
		pod.Link.Cut()
		b.freedAt(job, asked)
	})
}

type limitedStore struct {
	store.Store
	max time.Duration
}

func (s limitedStore) MaxLease() time.Duration { return s.max }

func (s limitedStore) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	if ttl > s.max {
		return nil, store.ErrRefused
	}
	return s.Store.Grant(ctx, owner, ttl)
}

func TestALeaseIsNotRoundedPastTheStoresLimit(t *testing.T) {
	bubble(t, func(b *bench) {
		const limit = 12500 * time.Millisecond
		client, err := sdk.New(limitedStore{b.Store, limit})
		b.OK(err)
		b.OK(client.Lock("job", sdk.WithLease(limit-1)).Do(b.Ctx, rig.Nothing))
		b.OK(client.Close())
	})
}

func TestManyWaitersAreNotAuditedAndTheHoldsBesideThemAre(t *testing.T) {
	bubble(t, func(b *bench) {
		const waiters = 100
		holder, pod := b.Pod(), b.Pod()
		for i := range waiters {
			name := fmt.Sprint("busy", i)
			b.Take(holder.Lock(name))
			b.Line(pod.Lock(name), rig.Lock(name))
		}
		b.OK(pod.Lock("brief").Do(b.Ctx, rig.Nothing))
		h := b.Take(pod.Lock("job"))
		b.at(3 * interval)
		b.OK(pod.Link.RemoveClaim(b.Ctx, b.Claims(job)[0]))
		b.endsAt(h.Context(), 4*interval, sdk.ErrLost)

		// A write that was never answered may land at any time.
		fault, late := rig.Record(rig.Fail(store.ErrRefused))
		pod.Link.Next(rig.Enqueue, fault)
		b.Is(pod.Lock("other").Do(b.Ctx, rig.Nothing), sdk.ErrUnavailable)
		b.at(20*interval + 1)
		b.OK((<-late)(b.Ctx))
		b.freedAt(rig.Lock("other"), 21*interval)
		rig.Equal(b.Rig, "lists of all claims", pod.Link.Count(rig.Claims), 0)
	})
}

func TestAWaiterInACrowdIsNotHandedALockAfterItsClaimWasRemoved(t *testing.T) {
	bubble(t, func(b *bench) {
		holder, pod := b.Pod(), b.Pod()
		for i := range 100 {
			name := fmt.Sprint("busy", i)
			b.Take(holder.Lock(name))
			b.Line(pod.Lock(name), rig.Lock(name))
		}
		h := b.Take(holder.Lock("job"))
		first, removed := b.Line(pod.Lock("job"), job), b.Line(pod.Lock("job"), job)
		_, others := b.lineUp(12)
		b.OK(pod.Link.RemoveClaim(b.Ctx, b.Claims(job)[2]))
		b.at(2 * interval)
		b.OK(h.Release())
		b.OK(first.Granted(0).Release())
		others[0].Granted(0)
		removed.Blocked()
	})
}
