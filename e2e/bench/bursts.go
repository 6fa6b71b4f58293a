package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coco/coco/sdk"
)

const burstRoundTrip = 100 * time.Millisecond

// burst is a number of goroutines that start at once, and each take some free locks in turn.
type burst struct {
	goroutines, cyclesEach int
	peerName               string
	peer                   func(s *scene, address string) (cycle, error)
}

func timeBursts(ctx context.Context, p plan) error {
	onEtcd := burst{5_000, 1, "concurrency.Mutex", func(s *scene, address string) (cycle, error) {
		return s.etcd.at(address).sharedMutexCycle(&s.done)
	}}
	// The other peers need a connection for each call in flight, so they are far behind this one.
	onRedis := burst{10_000, 3, "rueidislock", func(s *scene, address string) (cycle, error) {
		return rueidisTryCycle(address, &s.done)
	}}
	return p.play(ctx,
		scenario{"etcd: 5000 calls at once at 100ms", (*scene).onEtcd, onEtcd.besidePeer},
		scenario{"etcd: ten times that burst", (*scene).onEtcd, onEtcd.overload},
		scenario{"Redis: 10000 goroutines and 30000 cycles at 100ms", (*scene).onRedis, onRedis.besidePeer},
		scenario{"Redis: ten times that burst", (*scene).onRedis, onRedis.overload})
}

// outcome is how the cycles of a burst ended.
type outcome struct {
	took                                          time.Duration
	completed, turnedAway, failedReleases, failed int
	// firstFailure is never the error of a call that was turned away.
	firstFailure error
}

func (o outcome) rate() float64 { return float64(o.completed) / o.took.Seconds() }

func (b burst) run(ctx context.Context, goroutines int, c cycle) (o outcome) {
	runtime.GC()
	var mu sync.Mutex
	began := time.Now()
	_ = inParallel(goroutines, func(int) error {
		for range b.cyclesEach {
			entered := false
			err := c(ctx, freshName("order"), func() { entered = true })
			mu.Lock()
			o.count(entered, err)
			mu.Unlock()
		}
		return nil
	})
	o.took = time.Since(began)
	return o
}

func (o *outcome) count(entered bool, err error) {
	switch {
	case err == nil:
		o.completed++
	case entered:
		o.failedReleases++
		o.firstFailure = cmp.Or(o.firstFailure, err)
	case strings.Contains(err.Error(), "overloaded"):
		o.turnedAway++
	default:
		o.failed++
		o.firstFailure = cmp.Or(o.firstFailure, err)
	}
}

// besidePeer reports the median of three bursts for each, which they take in turns.
func (b burst) besidePeer(ctx context.Context, s *scene) (string, error) {
	client, link, err := s.distantClient(burstRoundTrip)
	if err != nil {
		return "", err
	}
	peer, err := b.peer(s, link.address)
	if err != nil {
		return "", err
	}
	names, cycles := []string{"Coco", b.peerName}, []cycle{doCycle(client), peer}
	for i, c := range cycles {
		if err := c.open(ctx); err != nil {
			return "", fmt.Errorf("%s: %w", names[i], err)
		}
	}
	var took [2][]time.Duration
	for range cmp.Or(s.rounds, 3) {
		for i, c := range cycles {
			o := b.run(ctx, s.sized(b.goroutines), c)
			if all := s.sized(b.goroutines) * b.cyclesEach; o.completed < all {
				return "", fmt.Errorf("%s: %d of %d failed: %w", names[i], all-o.completed, all, cmp.Or(o.firstFailure, errors.New("overloaded")))
			}
			took[i] = append(took[i], o.took)
		}
	}
	first, ofCoco, ofPeer := took[0][0], middle(took[0]), middle(took[1])
	return fmt.Sprintf("none fails; %s ms, and %s ms the first time; %sx %s, which takes %s ms", figure(milliseconds(ofCoco)),
		figure(milliseconds(first)), figure(ofPeer.Seconds()/ofCoco.Seconds()), b.peerName, figure(milliseconds(ofPeer))), nil
}

// overload runs the burst at one, three and ten times its size, while the client holds one more lock
// throughout. It does so in three rounds, and each size has the median of its rates. The peak is the best of those.
func (b burst) overload(ctx context.Context, s *scene) (string, error) {
	client, _, err := s.distantClient(burstRoundTrip)
	if err != nil {
		return "", err
	}
	kept, err := client.Lock("kept", sdk.WithLease(s.shortLease())).Acquire(ctx)
	if err != nil {
		return "", err
	}
	// Do would not report a release that has to be retried.
	var attempt cycle = func(ctx context.Context, name string, inside func()) error {
		hold, err := client.Lock(name).TryAcquire(ctx, 0)
		if err != nil {
			return err
		}
		inside()
		return hold.Release()
	}
	if err := attempt.open(ctx); err != nil {
		return "", err
	}
	var outcomes [3][]outcome
	for range cmp.Or(s.rounds, 3) {
		for i, times := range []int{1, 3, 10} {
			o := b.run(ctx, times*s.sized(b.goroutines), attempt)
			outcomes[i], err = append(outcomes[i], o), cmp.Or(err, o.firstFailure)
		}
	}
	var last outcome
	var rates []float64
	for _, rounds := range outcomes {
		slices.SortFunc(rounds, func(a, b outcome) int { return cmp.Compare(a.rate(), b.rate()) })
		last = rounds[len(rounds)/2]
		rates = append(rates, last.rate())
	}
	ofKept := "no hold lost"
	if errKept := kept.Release(); errKept != nil {
		ofKept, err = "the hold was lost", errors.Join(err, errKept)
	}
	return fmt.Sprintf("%s cycles/s, which is %sx the peak (%s at the plain load, %s at three times); %d completed, "+
		"%d turned away as overloaded, %d failed otherwise, %d failed releases; %s",
		figure(last.rate()), figure(last.rate()/slices.Max(rates)), figure(rates[0]), figure(rates[1]),
		last.completed, last.turnedAway, last.failed, last.failedReleases, ofKept), err
}
