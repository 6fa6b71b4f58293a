// Package audience counts what it costs a server to tell many waiters of a latch, or many observers of an
// election, of each change.
package audience

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

var size = flag.Int("audience", 6, "how many waiters or observers listen to one resource")

// Name is that of the latch and of the election.
const Name = "spectacle"

const (
	changes = 20
	lease   = time.Hour
)

// Traffic is what passes between the server and the listening clients.
type Traffic struct {
	// Events counts the notifications about [Name], and Requests the requests that mention it.
	Events, Requests atomic.Int64
}

// Open returns a store under the prefix, on a connection of its own whose traffic is counted.
type Open func(t *testing.T, prefix string, seen *Traffic) store.Store

// Run checks both primitives, with a client for each listener and with one client for all.
func Run(t *testing.T, open Open) {
	for name, play := range map[string]func(*stage){"latch": (*stage).latch, "election": (*stage).election} {
		for _, clients := range []int{*size, 1} {
			t.Run(fmt.Sprintf("%s, %d listeners on %d clients", name, *size, clients), func(t *testing.T) {
				prefix := fmt.Sprint(name, clients)
				s := &stage{T: t, actor: open(t, prefix, &Traffic{})}
				for range clients {
					s.clients = append(s.clients, s.client(open(t, prefix, &s.seen)))
				}
				play(s)
			})
		}
	}
}

type stage struct {
	*testing.T
	// actor makes the changes, and its traffic is not counted.
	actor   store.Store
	clients []*sdk.Client
	seen    Traffic
}

func (s *stage) client(on store.Store) *sdk.Client {
	c, err := sdk.New(on, sdk.WithLease(lease), sdk.WithWatchdogInterval(lease), sdk.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Check(s, err)
	s.Cleanup(func() { _ = c.Close() })
	return c
}

// listen starts the listeners. The returned function waits for them to return.
func (s *stage) listen(listener func(context.Context, *sdk.Client) error) (wait func()) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*testenv.Patience)
	var all sync.WaitGroup
	for i := range *size {
		all.Go(func() {
			if err := listener(ctx, s.clients[i%len(s.clients)]); err != nil {
				s.Error(err)
			}
		})
	}
	s.Cleanup(func() { cancel(); all.Wait() })
	return all.Wait
}

// expectNoRereads starts a span, which the returned function ends. In it, a listener may finish setting up, and a
// store may check a watch once a second. That is far fewer requests than there are changes.
func (s *stage) expectNoRereads() (end func()) {
	began, before := time.Now(), s.seen.Requests.Load()
	return func() {
		took, requests := time.Since(began), s.seen.Requests.Load()-before
		s.Logf("%d requests in %v", requests, took)
		if most := 2**size + len(s.clients)*int(took/time.Second+1); requests > int64(most) {
			s.Errorf("the listeners made %d requests, want at most %d", requests, most)
		}
	}
}

func (s *stage) expectEvents(changes, mostForEach int) {
	events := s.seen.Events.Load()
	s.Logf("%d events for %d changes", events, changes)
	if events > int64(changes*mostForEach) {
		s.Errorf("the server sent %d events for %d changes, want at most %d for each", events, changes, mostForEach)
	}
}

func (s *stage) latch() {
	l, err := s.client(s.actor).Latch(s.Context(), Name, changes+1, lease)
	testenv.Check(s, err)
	wait := s.listen(func(ctx context.Context, c *sdk.Client) error {
		joined, err := c.JoinLatch(ctx, Name)
		if err != nil {
			return err
		}
		return joined.Await(ctx)
	})
	waiters := store.Resource{Kind: store.KindLatch, Name: Name}
	testenv.Eventually(s, "the waiters to show", func() bool {
		q, err := s.actor.Queue(s.Context(), waiters)
		return err == nil && len(q.Claims) == *size
	})

	end, claims := s.expectNoRereads(), s.grant()
	for i := range changes {
		// Another waiter comes and goes, which is no change to the latch.
		testenv.Check(s, claims.Remove(s.Context(), s.join(claims, store.Claim{Resource: waiters, ID: store.ClaimID(i + 1), Limit: store.NoLimit})))
		testenv.Check(s, l.CountDown(s.Context()))
	}
	testenv.Eventually(s, "every client to hear", func() bool { return s.seen.Events.Load() >= int64(changes*len(s.clients)) })
	end()
	testenv.Check(s, l.CountDown(s.Context()))
	wait()
	s.expectEvents(changes+1, len(s.clients))
}

func (s *stage) election() {
	claims, made := s.grant(), 0
	stand := func(value string) store.Claim {
		made++
		r := store.Resource{Kind: store.KindElection, Name: Name}
		return s.join(claims, store.Claim{Resource: r, ID: store.ClaimID(made), Limit: 1, Value: value})
	}
	leader := stand("first")
	var observing atomic.Int64
	wait := s.listen(func(ctx context.Context, c *sdk.Client) error {
		for l, err := range c.Election(Name).Observe(ctx) {
			if err != nil || l.Value == "last" {
				return err
			}
			if l.Value == "first" {
				observing.Add(1)
			}
		}
		return nil
	})
	testenv.Eventually(s, "the observers to start", func() bool { return observing.Load() == int64(*size) })

	end, before := s.expectNoRereads(), made
	succeed := func(value string) {
		next := stand(value)
		testenv.Check(s, claims.Remove(s.Context(), leader))
		leader, made = next, made+1
	}
	// An observer may read before it has subscribed, so the changes go on until some are heard.
	for made < changes || s.seen.Events.Load() == 0 && made < 1000*changes {
		succeed("next")
	}
	succeed("last")
	wait()
	end()
	if s.expectEvents(made-before, *size); s.seen.Events.Load() == 0 {
		s.Error("no event was counted")
	}
}

func (s *stage) grant() store.Lease {
	l, err := s.actor.Grant(s.Context(), store.Owner{Name: "actor"}, lease)
	testenv.Check(s, err)
	s.Cleanup(func() { _ = l.Close(context.WithoutCancel(s.Context()), store.Abandoned) })
	return l
}

func (s *stage) join(l store.Lease, c store.Claim) store.Claim {
	c.Lease, c.Weight = l.ID(), 1
	placed, err := l.Enqueue(s.Context(), c, store.EnqueueOptions{})
	testenv.Check(s, err)
	c.Key, c.Token = placed.Key, placed.Token
	return c
}
