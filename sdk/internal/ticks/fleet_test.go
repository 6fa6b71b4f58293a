package ticks_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/coco/coco/sdk/internal/ticks"
	"github.com/coco/coco/sdk/store"
)

// fleet hands a schedule from process to process at random. Their clocks are up to a minute apart, and they
// fail, stop and die at any step. Only what was stored survives a change of holder.
type fleet struct {
	*holder
	random *rand.Rand
	seed   uint64
	// now is the true time, and skew what the holder's clock adds to it.
	now  time.Time
	skew time.Duration
	// outages allows all processes to be down for a while.
	outages bool
	stored  store.ScheduleRecord

	// started has the ticks in the order of their first attempts.
	started []time.Time
	// spent counts the attempts at the last of them, and done says that its success is stored.
	spent int
	done  bool
}

func (f *fleet) require(ok bool, problem string) {
	f.Helper()
	if !ok {
		f.Fatalf("seed %d, at %v: %s: %+v", f.seed, f.now, problem, f.record)
	}
}

func (f *fleet) clock() time.Time { return f.now.Add(f.skew) }

func (f *fleet) upTo(d time.Duration) time.Duration { return time.Duration(f.random.Int64N(int64(d))) }

func (f *fleet) save() {
	data, err := f.record.Encode()
	f.ok(err)
	f.stored = store.ScheduleRecord{Version: f.stored.Version + 1, Data: data}
	f.require(len(f.record.Runs) <= ticks.History, "the history is too long")
}

// handOver lets the next process take over after a while.
func (f *fleet) handOver(after time.Duration) {
	f.now, f.skew = f.now.Add(after), f.upTo(time.Minute)
	down := f.outages && f.random.IntN(4) == 0
	if down {
		f.now = f.now.Add(f.upTo(time.Hour))
		f.plan.UpSince = f.clock()
	}
	var err error
	f.record, err = f.stored.Decode()
	f.ok(err)
	f.now = f.now.Add(f.takeOver(f.clock(), !down))
	f.save()
}

func (f *fleet) step(interval time.Duration) {
	action := f.decide(f.clock())
	f.require(action != ticks.Pass, "a clock within a minute was taken for a wrong one")
	if action == ticks.Wait {
		f.require(f.record.Next.Sub(f.clock()) <= interval+time.Minute, "the next tick is too far off")
		if f.now = f.record.Next.Add(-f.skew); f.random.IntN(20) == 0 {
			f.handOver(f.upTo(lease)) // It died while it waited.
		}
		return
	}
	if f.save(); action == ticks.Start {
		f.attempt(interval)
	}
}

func (f *fleet) attempt(interval time.Duration) {
	due := f.record.Current.Due
	if n := len(f.started); n == 0 || due.After(f.started[n-1]) {
		f.require(n == 0 || f.outages || f.done || f.spent == f.plan.Attempts, "a tick was given up with attempts left")
		f.require(!due.After(f.clock()), "a tick began before it was due")
		f.started, f.spent, f.done = append(f.started, due), 0, false
	}
	f.spent++
	f.require(due.Equal(f.started[len(f.started)-1]), "an earlier tick came back")
	f.require(!f.done, "a recorded success ran again")
	f.require(f.spent <= f.plan.Attempts && f.spent == f.record.Current.Attempts, "the attempts are miscounted")

	took := f.upTo(interval / 20)
	f.now = f.now.Add(took)
	outcome := store.RunSucceeded
	switch f.random.IntN(12) {
	case 0:
		f.handOver(f.upTo(lease)) // It died in the job, or before it could record it.
		return
	case 1, 2:
		outcome = store.RunFailed
	case 3:
		outcome = store.RunCancelled
		f.spent--
	}
	f.record = f.plan.Finish(f.record, outcome, took, "")
	f.save()
	if f.done = outcome == store.RunSucceeded; !f.done {
		f.handOver(0)
	}
}

func TestRandomFleets(t *testing.T) {
	for seed := range uint64(300) {
		f := &fleet{holder: &holder{T: t}, random: rand.New(rand.NewPCG(seed, 0)), seed: seed, now: midnight, outages: seed%3 == 0}
		interval := []time.Duration{time.Second, 20 * time.Second, time.Minute, time.Hour}[f.random.IntN(4)]
		when := []ticks.Timetable{every(interval), counting(interval)}[f.random.IntN(2)]
		f.plan = ticks.Plan{When: when, Attempts: 1 + f.random.IntN(4), CatchUp: noLimit, Lease: lease}
		if f.outages && seed%2 == 0 {
			f.plan.CatchUp = f.upTo(interval)
		}
		f.handOver(0)
		first := f.record.Next
		for range 60 {
			begun, clock := len(f.started), f.clock()
			next := f.record.Next
			f.step(interval)
			if len(f.started) > begun && !f.outages {
				// Deaths in a row can add up to more than one change of holder is allowed.
				f.require(f.started[begun].Equal(next) || clock.Sub(next) > lease+time.Minute, "a tick was passed over")
			}
		}
		f.require(len(f.started) > 0 && !f.started[0].Before(first), "the first tick is wrong")
		for _, due := range f.started {
			f.require(due.Sub(first)%interval == 0 || f.outages, "a tick is off the timetable")
		}
	}
}
