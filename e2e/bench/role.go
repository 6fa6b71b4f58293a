package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coco/coco/internal/testenv/secureetcd"
	"github.com/coco/coco/sdk"
)

const manyClaims = 50_000

// timeRole gives one client many claims under a role, for which etcd checks every key on a lease at
// each write to that lease.
func timeRole(ctx context.Context, p plan) error {
	return p.play(ctx,
		scenario{"9000 requests behind a stuck lock", (*scene).underARole, pileUp(9_000).run},
		scenario{"50000 requests behind a stuck lock", (*scene).underARole, pileUp(manyClaims).run},
		scenario{"50000 claims through a restart", (*scene).underARole, keepThroughRestart},
		scenario{"cycles beside 50000 claims", (*scene).underARole, cycleBesideClaims},
		scenario{"a dead client with 50000 claims", (*scene).underARole, dieWithClaims})
}

// pileUp is a number of requests that one client makes at once for a lock that is stuck.
type pileUp int

func (p pileUp) run(ctx context.Context, s *scene) (string, error) {
	// Ten other clients hold a lock each, and the first of those locks is the stuck one.
	others := make([]*sdk.Hold, s.sized(10))
	for i := range others {
		other, err := s.clientAt(s.address(), sdk.WithLease(s.shortLease()))
		if err != nil {
			return "", err
		}
		if others[i], err = other.Lock(fmt.Sprint("job-", i)).Acquire(ctx); err != nil {
			return "", err
		}
	}
	client, err := s.clientAt(s.address())
	if err != nil {
		return "", err
	}
	requests, served := s.sized(int(p)), make(chan error, 1)
	var queuing, draining time.Duration
	bystander, err := s.bystand(func() error {
		began := time.Now()
		go func() {
			_, err := load(ctx, shape{keys: oneKey}, slices.Repeat([]cycle{func(ctx context.Context, _ string, inside func()) error {
				return lockCycle(client)(ctx, "job-0", inside)
			}}, requests), 0)
			served <- err
		}()
		if err := s.etcd.awaitClaims(ctx, "lock", requests+len(others)); err != nil {
			return errors.Join(err, others[0].Err())
		}
		queuing = time.Since(began)
		if err := pause(ctx, s.timed(s.shortLease())); err != nil {
			return err
		}
		began = time.Now()
		err := errors.Join(others[0].Release(), <-served)
		draining = time.Since(began)
		return err
	})
	if _, errLost := releaseAll(others[1:]); err != nil || errLost != nil {
		return bystander, errors.Join(err, errLost)
	}
	return fmt.Sprintf("queued in %s ms and drained in %s ms; none of %d other clients lost its hold; %s",
		figure(milliseconds(queuing)), figure(milliseconds(draining)), len(others), bystander), nil
}

func keepThroughRestart(ctx context.Context, s *scene) (string, error) {
	client, err := s.clientAt(s.address(), s.promptRenewals())
	if err != nil {
		return "", err
	}
	var holds []*sdk.Hold
	var taking time.Duration
	bystander, err := s.bystand(func() (err error) {
		holds, taking, err = takeMany(ctx, client, s.sized(manyClaims))
		return err
	})
	found := fmt.Sprintf("Taken in %s ms: %s.", figure(milliseconds(taking)), bystander)
	if err != nil {
		return found, err
	}
	bystander, err = s.bystand(func() error { return pause(ctx, s.timed(renewalInterval)) })
	found += fmt.Sprintf(" Held through a renewal: %s.", bystander)
	if err != nil {
		return found, err
	}

	m, err := s.etcd.causeMove(ctx, holds[0])
	if err != nil {
		return found, err
	}
	var moved string
	bystander, err = s.bystand(func() (err error) {
		moved, err = m.finish(ctx)
		return err
	})
	found += fmt.Sprintf(" After a restart, %s: %s.", moved, bystander)
	if err == nil {
		_, err = releaseAll(holds)
	}
	if err != nil {
		return found, err
	}
	return found + " None lost.", nil
}

// cycleBesideClaims compares two clients that each keep many claims, one under the role and one as root.
func cycleBesideClaims(ctx context.Context, s *scene) (string, error) {
	var holds []*sdk.Hold
	keeping := func(on *cluster) contender {
		return cocoOn(func(*cleanups) (*sdk.Client, error) {
			client, err := on.newClient(&s.done)
			if err != nil {
				return nil, err
			}
			taken, _, err := takeMany(ctx, client, s.sized(manyClaims))
			holds = append(holds, taken...)
			return client, err
		}, lockCycle)
	}
	root := *s.etcd
	root.user = secureetcd.Root
	busy := shape{clients: 1, goroutines: s.sized(256), keys: newKeys}
	results, err := compare(ctx, s.paced(3, time.Second), s.etcd, busy, keeping(s.etcd), keeping(&root))
	if err != nil {
		return "", err
	}
	_, err = releaseAll(holds)
	return fmt.Sprintf("%s cycles/s from %d goroutines, which is %sx root's %s",
		figure(results[0].rate), busy.goroutines, figure(results[0].rate/results[1].rate), figure(results[1].rate)), err
}

func dieWithClaims(ctx context.Context, s *scene) (string, error) {
	bystander, err := s.outliveDeadClient(ctx, s.sized(manyClaims))
	if err != nil {
		return bystander, err
	}
	return "one loss; until its claims have gone, " + bystander, nil
}
