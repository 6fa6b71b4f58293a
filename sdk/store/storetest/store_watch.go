package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var (
	notifies = implements[store.Notifier]
	evicts   = implements[store.Inspector]
)

func notifiesEvictions(s store.Store) bool { return notifies(s) && evicts(s) }

func (e *env) notifier() store.Notifier { return optional[store.Notifier](e.Store) }

// mirror is a queue as a watch has reported it.
type mirror struct {
	*rig.Task
	env *env

	mu      sync.Mutex
	started bool
	queue   store.Queue
	// states has the queue as it was after each report.
	states []store.Queue
	broken error
}

func (e *env) mirror(r store.Resource) *mirror {
	e.Helper()
	m := &mirror{env: e}
	m.Task = e.Go(func(ctx context.Context) error {
		return e.notifier().WatchQueue(ctx, r, func(change store.Change) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.broken = errors.Join(m.broken, m.apply(change))
		})
	})
	e.Eventually("a watch reports the present state", func() bool {
		_, started := m.read()
		return started
	})
	return m
}

func (m *mirror) apply(change store.Change) error {
	if !m.started && !change.Reset {
		return fmt.Errorf("the first change is no reset: %+v", change)
	}
	m.started = true
	floor := m.queue.Horizon
	if change.Reset {
		m.queue.Claims, floor = nil, 0
	}
	m.queue.Claims = slices.DeleteFunc(m.queue.Claims, func(c store.Claim) bool { return slices.Contains(change.Left, c.Key) })
	for _, c := range change.Joined {
		if c.Token <= floor || c.Token > change.Horizon {
			return fmt.Errorf("the token %d is not between %d and the new horizon: %+v", c.Token, floor, change)
		}
		floor = c.Token
		m.queue.Claims = append(m.queue.Claims, c)
	}
	m.queue.Horizon = change.Horizon
	m.states = append(m.states, store.Queue{Claims: slices.Clone(m.queue.Claims), Horizon: change.Horizon})
	return nil
}

func (m *mirror) read() (_ store.Queue, started bool) {
	m.env.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.env.OK(m.broken)
	return store.Queue{Claims: slices.Clone(m.queue.Claims), Horizon: m.queue.Horizon}, m.started
}

// passedThrough checks that each reported state is one of these, in their order. It may have skipped some.
func (m *mirror) passedThrough(truth [][]store.Claim) {
	m.env.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range m.states {
		i := slices.IndexFunc(truth, func(claims []store.Claim) bool { return slices.EqualFunc(claims, q.Claims, sameClaim) })
		m.env.True(i >= 0, "a watch reported %+v, which the queue never was, or not since the report before", q.Claims)
		truth = truth[i:]
	}
}

// becomes waits for a state that should come in d.
func (m *mirror) becomes(d time.Duration, want ...store.Claim) (q store.Queue) {
	m.env.Helper()
	m.env.Within(d, fmt.Sprintf("a watch reports %+v", want), func() bool {
		q, _ = m.read()
		return slices.EqualFunc(q.Claims, want, sameClaim)
	})
	return q
}

// reports runs a watch, and passes on what it reports.
func reports[T any](e *env, watch func(context.Context, func(T)) error) (*rig.Task, <-chan T) {
	news := make(chan T, 1024)
	return e.Go(func(ctx context.Context) error { return watch(ctx, func(item T) { news <- item }) }), news
}

func (e *env) watchLatch(l store.Latch) (*rig.Task, <-chan store.Latch) {
	return reports(e, func(ctx context.Context, report func(store.Latch)) error {
		return e.notifier().WatchLatch(ctx, l, report)
	})
}

func (e *env) watchEvictions(h *holder) (*rig.Task, <-chan store.Eviction) {
	return reports(e, func(ctx context.Context, report func(store.Eviction)) error {
		return e.notifier().WatchEvictions(ctx, h.ID(), report)
	})
}

// latchReaches reads reports up to want. States may be skipped, but never go back.
func (e *env) latchReaches(states <-chan store.Latch, want store.Latch) {
	e.Helper()
	for left := want.Count; ; {
		got := rig.Receive(e.Rig, 0, fmt.Sprintf("a report of %+v", want), states)
		e.True(got.ID == want.ID && got.Remaining <= left, "%+v was reported after %d remained", got, left)
		if left = got.Remaining; sameLatch(got, want) {
			return
		}
	}
}

// stops checks that a watch runs until its context ends, and then gives an error that is no answer.
func (e *env) stops(watch *rig.Task) {
	e.Helper()
	watch.Blocked()
	watch.Cancel()
	err := watch.Wait()
	e.True(err != nil && !isAnswer(err), "a cancelled watch returned %v", err)
}

func (e *env) evict(c store.Claim, reason string, force bool) error {
	return optional[store.Inspector](e.Store).Evict(e.Ctx, c, reason, force)
}

func (e *env) awaitTurn(mine, ahead store.Claim, first *bool) *rig.Task {
	return e.Go(func(ctx context.Context) (err error) {
		*first, err = optional[store.TurnWaiter](e.Store).AwaitTurn(ctx, mine, ahead)
		return err
	})
}

var watchCases = []testCase{
	{name: "WatchQueue starts fresh and follows", needs: notifies, run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		first, gone := a.join(job), a.join(job)
		a.leave(gone)
		m := e.mirror(job)
		q, _ := m.read()
		e.sameClaims("the first report", q.Claims, first)
		e.horizonFits(q.Horizon, []store.Claim{gone}, nil)

		b.join(rig.Lock("job2"))
		b.join(rig.Lock("job/2"))
		b.join(onceJob)
		second, _ := b.place(b.detailed(job), store.EnqueueOptions{})
		e.sameDetails(m.becomes(0, first, second).Claims[1], second)
		a.leave(first)
		third := a.join(job)
		m.becomes(0, second, third)
		b.end(store.Lost)
		m.becomes(0, third)
		a.leave(third)
		e.horizonFits(m.becomes(0).Horizon, []store.Claim{third}, []store.Claim{a.join(job)})
		e.stops(m.Task)
	}},
	{name: "WatchQueue reports only states that the queue had", needs: notifies, run: func(e *env) {
		leases := []*holder{e.grant(long), e.grant(long)}
		m := e.mirror(job)
		truth := [][]store.Claim{nil}
		var claims []store.Claim
		// Claims leave from the middle, the back and the front, and each time another joins.
		for _, leaver := range []int{1, 2, 0, 1} {
			for len(claims) < 3 {
				claims = append(claims, leases[len(claims)%2].join(job))
				truth = append(truth, slices.Clone(claims))
			}
			c := claims[leaver]
			leases[slices.IndexFunc(leases, func(h *holder) bool { return h.ID() == c.Lease })].leave(c)
			claims = slices.Delete(claims, leaver, leaver+1)
			truth = append(truth, slices.Clone(claims))
		}
		m.becomes(0, claims...)
		m.passedThrough(truth)
	}},
	{name: "WatchQueue misses nothing in a rush", needs: notifies, run: func(e *env) {
		leases := []*holder{e.grant(long), e.grant(long)}
		mirrors := []*mirror{e.mirror(job)}
		var rush []*rig.Task
		for i := range 6 {
			h := leases[i%2]
			rush = append(rush, e.Go(func(ctx context.Context) (err error) {
				for round := 0; round < 6 && err == nil; round++ {
					var c store.Claim
					if c, _, err = h.put(ctx, h.claim(job), store.EnqueueOptions{}); err == nil && round%3 != 0 {
						err = h.Remove(ctx, c)
					}
				}
				return err
			}))
		}
		mirrors = append(mirrors, e.mirror(job), e.mirror(job))
		for _, task := range rush {
			e.OK(task.Within(e.Limit))
		}
		for _, m := range mirrors {
			m.becomes(0, e.Queued(job, 12)...)
		}
	}},
	{name: "WatchQueue reports expiry", needs: notifies, sleeps: true, run: func(e *env) {
		m := e.mirror(job)
		_, _, start, ttl := e.doomed(job, short)
		m.becomes(ttl, e.grant(long).join(job))
		e.True(time.Since(start) >= ttl, "the claim left after %v", time.Since(start))
	}},
	{name: "report may call the store", needs: notifies, run: func(e *env) {
		h, l := e.grant(long), e.createLatch("job", 1, long)
		answers := make(chan error, 1024)
		write := func(ctx context.Context) {
			answers <- rig.Err(h.Enqueue(ctx, h.claim(onceJob), store.EnqueueOptions{}))
		}
		e.Go(func(ctx context.Context) error {
			return e.notifier().WatchQueue(ctx, job, func(store.Change) { write(ctx) })
		})
		e.Go(func(ctx context.Context) error {
			return e.notifier().WatchLatch(ctx, l, func(store.Latch) { write(ctx) })
		})
		for range 2 {
			e.OK(rig.Receive(e.Rig, 0, "a call from within a report", answers))
		}
	}},
	{name: "WatchLatch follows one latch", needs: notifies, run: func(e *env) {
		l := e.createLatch("job", 3, long)
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, "a")))
		watch, states := e.watchLatch(l)
		first := rig.Receive(e.Rig, 0, "the present state", states)
		e.True(sameLatch(first, remaining(l, 2)), "the first report is %+v", first)
		e.OK(rig.Err(e.Connect().CountDown(e.Ctx, l, "b")))
		e.latchReaches(states, remaining(l, 1))
		failed, err := e.Store.FailLatch(e.Ctx, l, "cause")
		e.OK(err)
		e.latchReaches(states, failed)
		e.stops(watch)
	}},
	{name: "WatchLatch ends with its latch", needs: notifies, run: func(e *env) {
		l := e.createLatch("job", 1, long)
		watch, states := e.watchLatch(l)
		e.latchReaches(states, l)
		e.OK(rig.Err(e.Store.CountDown(e.Ctx, l, "a")))
		e.OK(e.Store.DeleteLatch(e.Ctx, l))
		e.createLatch("job", 1, long)
		e.Is(watch.Wait(), store.ErrNoLatch)
		e.latchReaches(states, remaining(l, 0))

		watch, states = e.watchLatch(l)
		e.Is(watch.Wait(), store.ErrNoLatch)
		for range len(states) {
			rig.Equal(e.Rig, "the latch reported", (<-states).ID, l.ID)
		}
	}},
	{name: "WatchLatch reports expiry", needs: notifies, sleeps: true, run: func(e *env) {
		start := time.Now()
		watch, _ := e.watchLatch(e.createLatch("job", 1, short))
		e.Is(watch.Within(short), store.ErrNoLatch)
		e.True(watch.Ended().Sub(start) >= short, "the latch went after %v", watch.Ended().Sub(start))
	}},
	{name: "WatchEvictions is quiet without evictions", needs: notifies, run: func(e *env) {
		h := e.grant(long)
		watch, evictions := e.watchEvictions(h)
		h.leave(h.join(job))
		e.stops(watch)
		rig.Equal(e.Rig, "evictions", len(evictions), 0)
	}},
	{name: "WatchEvictions reports each eviction", needs: notifiesEvictions, run: func(e *env) {
		h, bystander := e.grant(long), e.grant(long)
		_, unrelated := e.watchEvictions(bystander)
		want := map[store.Eviction]bool{}
		evict := func(reason string, force bool) {
			c := h.join(job)
			e.OK(e.evict(c, reason, force))
			want[store.Eviction{Claim: c.Ref(), Reason: reason, Forced: force}] = true
		}
		evict("before the watch", false)
		evict("also before the watch", true)
		_, evictions := e.watchEvictions(h)
		evict("during the watch", false)
		for len(want) > 0 {
			delete(want, rig.Receive(e.Rig, 0, fmt.Sprint("the evictions ", want), evictions))
		}
		rig.Equal(e.Rig, "evictions of another lease", len(unrelated), 0)
	}},
	{name: "Remove tells of a forced eviction", needs: evicts, run: func(e *env) {
		h := e.grant(long)
		asked, forced := h.join(job), h.join(job)
		e.OK(e.evict(asked, "please", false))
		e.OK(e.evict(forced, "stuck", true))
		e.queueIs(job, asked)
		h.leave(asked)
		eviction, ok := errors.AsType[*store.Eviction](h.Remove(e.Ctx, forced))
		e.True(ok, "Remove did not mention the eviction")
		rig.Equal(e.Rig, "the eviction", *eviction, store.Eviction{Claim: forced.Ref(), Reason: "stuck", Forced: true})

		later := h.join(job)
		e.Is(e.evict(asked, "late", true), store.ErrNoClaim)
		e.queueIs(job, later)
	}},
	{name: "AwaitTurn waits for the claim ahead", needs: implements[store.TurnWaiter], run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		head, ahead, mine := a.join(job), a.join(job), b.join(job)
		var first bool
		e.stops(e.awaitTurn(mine, ahead, &first))
		turn := e.awaitTurn(mine, ahead, &first)
		turn.Blocked()
		a.leave(ahead)
		e.OK(turn.Wait())
		e.True(!first, "a claim behind another was called first")

		a.join(job) // It may reuse the key of the claim that left.
		e.OK(e.awaitTurn(mine, ahead, &first).Wait())
		e.True(!first, "a claim behind another was called first")

		turn = e.awaitTurn(mine, head, &first)
		turn.Blocked()
		b.leave(mine)
		a.end(store.Lost)
		e.OK(turn.Wait())
		e.True(!first, "a claim that had left was called first")
	}},
	{name: "AwaitTurn tells a claim from the others of its lease", needs: implements[store.TurnWaiter], run: func(e *env) {
		a, b := e.grant(long), e.grant(long)
		sibling, ahead, mine := b.join(job), a.join(job), b.join(job)
		a.leave(ahead)
		var first bool
		e.OK(e.awaitTurn(mine, ahead, &first).Wait())
		e.True(!first, "a claim behind another of its lease was called first")

		b.leave(mine)
		b.join(job) // It may reuse the key of the claim that left.
		b.leave(sibling)
		e.OK(e.awaitTurn(mine, sibling, &first).Wait())
		e.True(!first, "a claim that had left was called first, in place of a later one of its lease")
	}},
}
