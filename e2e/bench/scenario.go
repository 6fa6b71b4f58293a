package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// backend is a running server of either store.
type backend interface {
	address() string
	// openStore connects to address, which is the server's own or that of a relay to it.
	openStore(address string, done *cleanups) (inspectableStore, error)
	// bystander gives another process the kind of server, its address and a user, with a space between them.
	bystander() string
	// requests is how many the server has had so far.
	requests(ctx context.Context) (float64, error)
	// writes is how many raft proposals etcd has committed so far, or how many scripts Redis has run.
	writes(ctx context.Context) (float64, error)
}

type inspectableStore interface {
	store.Store
	store.Inspector
}

// scenario is a row that tells one story, on a server of its own. What run returns is printed even
// if it comes with an error.
type scenario struct {
	name  string
	start func(*scene, context.Context) error
	run   func(context.Context, *scene) (string, error)
}

// scene is a scenario while it runs.
type scene struct {
	plan
	backend
	// etcd is the backend, unless that is Redis.
	etcd *cluster
	done cleanups
}

func (s *scene) onEtcd(context.Context) (err error) {
	if s.etcd, err = startCluster(1); err == nil {
		s.backend = s.etcd
		s.done.add(s.etcd.Stop)
	}
	return err
}

func (s *scene) underARole(ctx context.Context) error {
	if err := s.onEtcd(ctx); err != nil {
		return err
	}
	return s.etcd.useRole(ctx)
}

func (s *scene) onRedis(context.Context) (err error) {
	s.backend, err = startRedis(&s.done)
	return err
}

// play runs every scenario that the plan selects, whether or not earlier ones failed. A scenario
// fails if its result is wrong or it hangs, never for being slow.
func (p plan) play(ctx context.Context, scenarios ...scenario) (failures error) {
	p.tableHead("case", "result", "took, s")
	for _, sc := range scenarios {
		if !p.rows.MatchString(sc.name) || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		found, err := p.playOne(ctx, sc)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", sc.name, err))
			found = strings.TrimSpace("**Failed:** " + strings.ReplaceAll(err.Error(), "\n", "; ") + ". " + found)
		}
		p.tableRow(sc.name, found, fmt.Sprintf("%.0f", time.Since(began).Seconds()))
	}
	return cmp.Or(failures, ctx.Err())
}

func (p plan) playOne(ctx context.Context, sc scenario) (string, error) {
	s := &scene{plan: p}
	defer s.done.close()
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	if err := sc.start(s, ctx); err != nil {
		return "", err
	}
	return sc.run(ctx, s)
}

// sized shrinks a count, and timed a length of time.
func (p plan) sized(n int) int { return max(n/p.shrink, 3) }

func (p plan) timed(d time.Duration) time.Duration { return d / time.Duration(p.shrink) }

// clientAt has its own connection, and default options but for opts. It logs nothing, as a row may
// lose holds by the thousand.
func (s *scene) clientAt(address string, opts ...sdk.Option) (*sdk.Client, error) {
	st, err := s.openStore(address, &s.done)
	if err != nil {
		return nil, err
	}
	return newClientOf(st, &s.done, append(opts, sdk.WithLogger(slog.New(slog.DiscardHandler)))...)
}

// distantClient reaches the server through a relay of its own.
func (s *scene) distantClient(roundTrip time.Duration, opts ...sdk.Option) (*sdk.Client, *relay, error) {
	link, err := startRelay(s.address(), roundTrip, &s.done)
	if err != nil {
		return nil, nil, err
	}
	client, err := s.clientAt(link.address, opts...)
	return client, link, err
}

// takeMany holds n locks of new names.
func takeMany(ctx context.Context, client *sdk.Client, n int, opts ...sdk.Option) (holds []*sdk.Hold, took time.Duration, err error) {
	holds = make([]*sdk.Hold, n)
	took, err = spread(n, 256, func(i int) (err error) {
		holds[i], err = client.Lock(freshName("held"), opts...).Acquire(ctx)
		return err
	})
	return holds, took, err
}

// releaseAll fails if any of the holds was lost.
func releaseAll(holds []*sdk.Hold) (time.Duration, error) {
	return spread(len(holds), 256, func(i int) error { return holds[i].Release() })
}

// shortLease is for a hold that must outlast some load. A default lease would outlast the whole row
// even if it were never renewed. A shrunken run keeps the default, as its machine may be busy.
func (p plan) shortLease() time.Duration {
	if p.shrink > 1 {
		return defaultLease
	}
	return 5 * time.Second
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll asks until the answer is yes or an error.
func poll(ctx context.Context, ask func() (bool, error)) error {
	for {
		if yes, err := ask(); yes || err != nil {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
