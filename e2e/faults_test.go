package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/sdk/store"
)

// fault breaks something, and mends it before it returns.
type fault struct {
	name   string
	strike func(strike) error
}

// strike is one use of a fault.
type strike struct {
	*harness
	// victim is the pod that a fault of clients is for.
	victim *pod
	// length is shorter than a lease about half of the time.
	length time.Duration
}

func (s strike) lasting(mend func()) error {
	time.Sleep(s.length)
	mend()
	return nil
}

var (
	lateRequests    = fault{"late requests", mischief("late")}
	doubledRequests = fault{"doubled requests", mischief("twice")}
	slowLastRenewal = fault{"a slow last renewal", func(s strike) error {
		s.length = 2 * lease
		return mischief("stall")(s)
	}}
)

var clientFaults = []fault{
	{"kill -9", killPod},
	{"SIGSTOP", freezePod},
	{"silent links", breakLinks(proxy.Silent, false)},
	{"silent links, then reset", breakLinks(proxy.Silent, true)},
	{"requests held up", breakLinks(proxy.Fault{HoldRequests: true}, false)},
	{"replies lost", breakLinks(proxy.Fault{HoldReplies: true}, true)},
	{"slow links", breakLinks(proxy.Fault{Delay: 250 * time.Millisecond}, false)},
	{"dropped replies", mischief("drop")},
	lateRequests,
	doubledRequests,
	slowLastRenewal,
	{"lease revoked", fromOutside(history.Revoke)},
	{"claim deleted", fromOutside(history.Delete)},
}

// killPod spares the first pod, whose memory the soak follows.
func killPod(s strike) error {
	victim := s.pods[max(1, s.victim.index)]
	select {
	case <-victim.Ended():
		return fmt.Errorf("%s had ended by itself: %w", victim.name, victim.Wait())
	default:
	}
	victim.kill()
	time.Sleep(s.length / 4)
	return s.start(victim)
}

func freezePod(s strike) error {
	pause := history.Event{Kind: history.Pause, Pod: s.victim.name, Start: history.Now()}
	err := s.lasting(s.victim.Freeze())
	pause.End = history.Now()
	s.record.Add(pause)
	return err
}

func breakLinks(f proxy.Fault, reset bool) func(strike) error {
	return func(s strike) error {
		broken := f
		broken.Delay += healthyLink.Delay
		setLinks(s.victim.links, broken)
		return s.lasting(func() {
			for _, link := range s.victim.links {
				if reset {
					link.Reset()
				}
				link.Set(healthyLink)
			}
		})
	}
}

func mischief(order string) func(strike) error {
	return func(s strike) error {
		s.victim.Tell(order)
		return s.lasting(func() { s.victim.Tell("behave") })
	}
}

// fromOutside takes away the first claim on a busy lock, or that claim's lease.
func fromOutside(kind history.Kind) func(strike) error {
	return func(s strike) error {
		s.removing.Lock()
		defer s.removing.Unlock()
		ctx, cancel := context.WithTimeout(s.t.Context(), patience)
		defer cancel()
		name := []string{"a", fmt.Sprint("post-", s.victim.index)}[s.length%2]
		var target store.Claim
		e := history.Event{Kind: kind, Name: name}
		if !within(patience, func() bool {
			queue, err := s.store.Queue(ctx, store.Resource{Kind: store.KindLock, Name: name})
			if err == nil && len(queue.Claims) > 0 {
				target = queue.Claims[0]
				owners, _ := s.store.Owners(ctx, []store.LeaseID{target.Lease})
				e.Pod, e.Token = owners[target.Lease].Name, target.Token
			}
			return e.Pod != ""
		}) {
			return errors.New("nobody holds " + name)
		}
		e.Start = history.Now()
		var err error
		within(patience, func() bool {
			if kind == history.Revoke {
				err = s.revoke(ctx, target.Lease)
			} else {
				err = s.remove(ctx, target)
			}
			return err == nil
		})
		e.End = history.Now()
		s.record.Add(e)
		return err
	}
}

// inflict strikes with each of the faults in a seeded order, and goes on in this way while more
// says so. Each stream is a sequence of choices of its own.
func (h *harness) inflict(faults []fault, stream uint64, more func() bool) {
	random := rand.New(rand.NewPCG(*seed, stream))
	faults = slices.Clone(faults)
	for round := 0; ; round++ {
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			if round > 0 && !more() {
				return
			}
			s := strike{h, h.pods[random.IntN(podCount)], time.Duration(random.Int64N(int64(lease * 3 / 2)))}
			e := history.Event{Kind: history.Fault, Name: fmt.Sprintf("%s (%d)", f.name, s.victim.index), Start: history.Now()}
			err := f.strike(s)
			e.End = history.Now()
			h.record.Add(e)
			if err != nil {
				h.t.Errorf("%s: %v", f.name, err)
				return
			}
		}
	}
}

// inflictAll lets the faults of clients and those of servers overlap.
func (h *harness) inflictAll(more func() bool) {
	var servers []fault
	for _, f := range h.faults {
		servers = append(servers, fault{f.name, func(s strike) error {
			// Without these calm spells, short leases would hardly ever be held.
			defer time.Sleep(lease)
			h.removing.Lock()
			defer h.removing.Unlock()
			return f.strike(s)
		}})
	}
	var both sync.WaitGroup
	both.Go(func() { h.inflict(clientFaults, 1, more) })
	both.Go(func() { h.inflict(servers, 2, more) })
	both.Wait()
}
