package sdk_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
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

// candidate runs for election, and sends the context of each term. An error on end ends the term.
type candidate struct {
	*rig.Task
	terms chan context.Context
	end   chan error
}

func (b *bench) candidate(election *sdk.Election) candidate {
	c := candidate{terms: make(chan context.Context, 1), end: make(chan error)}
	c.Task = b.Go(func(ctx context.Context) error {
		return election.Run(ctx, "me", func(ctx context.Context) error {
			c.terms <- ctx
			select {
			case err := <-c.end:
				return err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	})
	return c
}

func TestRunStandsAgainHoweverATermEnds(t *testing.T) {
	each(t, map[string]func(*bench, candidate){
		"lost":                                   func(b *bench, _ candidate) { b.mem.Lose(store.KindElection, "job") },
		"failed":                                 func(_ *bench, c candidate) { c.end <- errWork },
		"returned":                               func(_ *bench, c candidate) { c.end <- nil },
		"the function passes on a bad argument":  func(_ *bench, c candidate) { c.end <- sdk.ErrInvalidArgument },
		"the function passes on a closed client": func(_ *bench, c candidate) { c.end <- sdk.ErrClosed },
		"an outage": func(b *bench, _ candidate) {
			b.mem.GoOffline()
			b.at(time.Hour)
			b.mem.GoOnline()
		},
	}, func(b *bench, endTerm func(*bench, candidate)) {
		c := b.candidate(b.Pod().Election("job", sdk.WithWait(time.Second)))
		first := rig.Receive(b.Rig, 0, "a term", c.terms)
		endTerm(b, c)
		second := rig.Receive(b.Rig, 6*time.Second, "another term", c.terms)
		b.Ends(first, 0)
		b.OK(second.Err())
		c.Cancel()
		b.OK(c.Wait())
		b.Queued(store.Resource{Kind: store.KindElection, Name: "job"}, 0)
	})
}

func TestRunLeadsOnceAFullStoreHasRoom(t *testing.T) {
	bubbleOn(t, whole, func(b *bench) {
		filler := b.Take(b.Pod().Lock("filler"))
		c := b.candidate(b.Pod().Election("job"))
		b.at(time.Minute)
		rig.Equal(b.Rig, "terms", len(c.terms), 0)
		b.OK(filler.Release())
		rig.Receive(b.Rig, 5*time.Second, "a term", c.terms)
	}, memstore.WithMaxEntries(1))
}

func TestRunLogsAFailingFunctionAndDoesNotSpin(t *testing.T) {
	bubble(t, func(b *bench) {
		pod, terms := b.Pod(), 0
		ctx, cancel := context.WithTimeout(b.Ctx, time.Minute)
		defer cancel()
		b.OK(pod.Election("job").Run(ctx, "me", func(context.Context) error { terms++; return errWork }))
		b.True(terms > 10 && terms < 20, "%d terms in a minute", terms)
		rig.Equal(b.Rig, "log lines", strings.Count(pod.Log.String(), errWork.Error()), terms)
	})
}

func TestShutdownEndsRun(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod()
		leader := b.candidate(pod.Election("job"))
		term := rig.Receive(b.Rig, 0, "a term", leader.terms)
		waiter := b.candidate(pod.Election("job"))
		waiter.Blocked()
		b.OK(b.Go(pod.Shutdown).Wait())
		b.Ends(term, 0, sdk.ErrClosed)
		b.OK(leader.Wait())
		b.OK(waiter.Wait())
		b.OK(b.candidate(pod.Election("job")).Wait())
		rig.Equal(b.Rig, "the log", pod.Log.String(), "")
	})
}

func TestRunReturnsWhatTryingAgainCannotMend(t *testing.T) {
	bubble(t, func(b *bench) {
		var noContext context.Context
		pod := b.Pod()
		election := pod.Election("job")
		b.allAre(pod, sdk.ErrInvalidKey, pod.Election("").Run(b.Ctx, "me", rig.Nothing))
		b.allAre(pod, sdk.ErrInvalidArgument,
			election.Run(noContext, "me", rig.Nothing), election.Run(b.Ctx, "\xff", rig.Nothing), election.Run(b.Ctx, "me", nil))
	})
}

func TestAnObserverThatIsOutOfTouchStopsNamingTheLeader(t *testing.T) {
	bubble(t, func(b *bench) {
		leader, observer := b.Pod(), b.Pod()
		b.Go(func(ctx context.Context) error {
			return leader.Election("job").Lead(ctx, "a", func(ctx context.Context) error { <-ctx.Done(); return nil })
		})
		b.Settle()
		start := b.now()
		outage := func(from, to time.Duration) {
			time.AfterFunc(from, func() { observer.Link.Down(rig.ErrInjected) })
			time.AfterFunc(to, observer.Link.Heal)
		}
		outage(time.Second, interval)
		outage(time.Minute, 2*time.Minute)
		var seen []string
		for leader, err := range observer.Election("job").Observe(b.Ctx) {
			b.OK(err)
			if seen = append(seen, fmt.Sprintf("%q at %v", leader.Value, (b.now()-start).Truncate(time.Second))); len(seen) == 3 {
				break
			}
		}
		b.True(slices.Equal(seen, []string{`"a" at 0s`, `"" at 1m10s`, `"a" at 2m0s`}), "saw %s", seen)
	})
}

func TestASlowObserverSkipsAnOutageThatIsOver(t *testing.T) {
	// The end of the observer's patience and the news are both ready, and a select picks at random.
	for range 20 {
		bubble(t, func(b *bench) {
			election, observer := b.Pod().Election("job"), b.Pod()
			b.Go(func(ctx context.Context) (err error) {
				for _, value := range []string{"a", "b", "c"} {
					err = election.Lead(ctx, value, func(context.Context) error { time.Sleep(2 * interval); return nil })
				}
				return err
			})
			b.Settle()
			time.AfterFunc(2*interval+time.Second, func() { observer.Link.Down(rig.ErrInjected) })
			time.AfterFunc(3*interval, observer.Link.Heal)
			var seen []string
			for leader, err := range observer.Election("job").Observe(b.Ctx) {
				b.OK(err)
				if seen = append(seen, leader.Value); len(seen) == 3 {
					break
				}
				time.Sleep(2*interval + 2*time.Second)
			}
			b.True(slices.Equal(seen, []string{"a", "b", "c"}), "saw %q", seen)
		})
	}
}
