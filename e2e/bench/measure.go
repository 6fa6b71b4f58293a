package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// keying says which names the goroutines lock.
type keying string

const (
	ownKeys keying = "own keys"
	newKeys keying = "a new name each time"
	oneKey  keying = "one key"
)

// shape is one row's load.
type shape struct {
	clients, goroutines int
	keys                keying
	// holders is how many may be inside one name at once. Zero means one.
	holders int64
	// section is how long the lock is held.
	section time.Duration
	// roundTrip is the latency that has been added to the network.
	roundTrip time.Duration
}

func (s shape) String() string {
	if s.clients*s.goroutines == 1 {
		return "1 x 1"
	}
	return fmt.Sprintf("%d x %d, %s", s.clients, s.goroutines, s.keys)
}

// warmUp is a load that opens every connection and lease before the clock runs. It leaves out the
// queue if one lap of that would take seconds.
func (s shape) warmUp() shape {
	if s.keys == oneKey && time.Duration(s.clients*s.goroutines)*s.roundTrip > time.Second {
		s.keys = ownKeys
	}
	return s
}

// cycle locks name, calls inside and unlocks.
type cycle func(ctx context.Context, name string, inside func()) error

// open runs the cycle once, so that its connection and its lease are there before the clock runs.
func (c cycle) open(ctx context.Context) error { return c(ctx, freshName("first"), func() {}) }

// contender is one library. connect makes one client, with a connection of its own, and returns a
// cycle for each of its goroutines.
type contender struct {
	name    string
	connect func(done *cleanups, goroutines int) ([]cycle, error)
}

// server is what the contenders of a row share.
type server interface {
	Compact(ctx context.Context) error
	writes(ctx context.Context) (float64, error)
}

// result has its wait in milliseconds, and the server's writes for one cycle.
type result struct{ rate, p99, writes float64 }

var (
	errOverlap = errors.New("too many goroutines were inside one lock")
	nameSerial atomic.Int64
)

func freshName(stem string) string { return stem + ":" + strconv.FormatInt(nameSerial.Add(1), 10) }

// compare runs the contenders in turn, round after round, and returns the median of each.
func compare(ctx context.Context, p plan, on server, s shape, contenders ...contender) ([]result, error) {
	var done cleanups
	defer done.close()
	cycles := make([][]cycle, len(contenders))
	for i, c := range contenders {
		ofClients := make([][]cycle, s.clients)
		err := openInParallel(s.clients, &done, func(client int, done *cleanups) (err error) {
			ofClients[client], err = c.connect(done, s.goroutines)
			return err
		})
		if cycles[i] = slices.Concat(ofClients...); err == nil {
			_, err = load(ctx, s.warmUp(), cycles[i], 0)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	rounds := make([][]result, len(contenders))
	for range p.rounds {
		for i, c := range contenders {
			r, err := measure(ctx, on, s, cycles[i], p.round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			rounds[i] = append(rounds[i], r)
		}
	}
	medians := make([]result, len(contenders))
	for i := range medians {
		medians[i] = median(rounds[i])
	}
	return medians, nil
}

func measure(ctx context.Context, on server, s shape, cycles []cycle, d time.Duration) (result, error) {
	if err := on.Compact(ctx); err != nil {
		return result{}, err
	}
	before, err := on.writes(ctx)
	if err != nil {
		return result{}, err
	}
	runtime.GC()
	began := time.Now()
	waits, errLoad := load(ctx, s, cycles, d)
	took := time.Since(began)
	after, err := on.writes(ctx)
	if err := cmp.Or(errLoad, err); err != nil {
		return result{}, err
	}
	slices.Sort(waits)
	n := float64(len(waits))
	return result{rate: n / took.Seconds(), p99: milliseconds(waits[len(waits)*99/100]), writes: (after - before) / n}, nil
}

// load runs each cycle on a goroutine, at least once and until d is over, and returns the waits.
// It fails if exclusion does.
func load(ctx context.Context, s shape, cycles []cycle, d time.Duration) ([]time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, d+time.Minute)
	defer cancel()
	end, shared := time.Now().Add(d), freshName("shared")
	var occupants atomic.Int64
	var overlapped atomic.Bool
	waits := make([][]time.Duration, len(cycles))
	err := inParallel(len(cycles), func(i int) error {
		name, asked := shared, time.Time{}
		if s.keys != oneKey {
			name = freshName("own")
		}
		inside := func() {
			waits[i] = append(waits[i], time.Since(asked))
			if s.keys == oneKey {
				if occupants.Add(1) > max(s.holders, 1) {
					overlapped.Store(true)
				}
				defer occupants.Add(-1)
				// Without this, an overlap in an empty section would hardly ever show.
				runtime.Gosched()
			}
			time.Sleep(s.section)
		}
		for first := true; first || time.Now().Before(end); first = false {
			if s.keys == newKeys {
				name = freshName("order")
			}
			asked = time.Now()
			if err := cycles[i](ctx, name, inside); err != nil {
				return err
			}
		}
		return nil
	})
	if overlapped.Load() {
		return nil, errOverlap
	}
	return slices.Concat(waits...), err
}

// inParallel returns the first of the errors.
func inParallel(n int, do func(i int) error) error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = do(i) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// openInParallel opens n things at once, and has them closed at once too. One after the other, they
// would take longer than the measurement on a slow link.
func openInParallel(n int, done *cleanups, open func(i int, done *cleanups) error) error {
	own := make([]cleanups, n)
	done.add(func() {
		_ = inParallel(n, func(i int) error {
			own[i].close()
			return nil
		})
	})
	return inParallel(n, func(i int) error { return open(i, &own[i]) })
}

// middle sorts the values, and returns their median.
func middle[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

func median(rounds []result) result {
	of := func(field func(result) float64) float64 {
		values := make([]float64, len(rounds))
		for i, r := range rounds {
			values[i] = field(r)
		}
		return middle(values)
	}
	return result{
		of(func(r result) float64 { return r.rate }),
		of(func(r result) float64 { return r.p99 }),
		of(func(r result) float64 { return r.writes }),
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// figure rounds to about three digits.
func figure(x float64) string {
	decimals := 0
	for limit := 100.0; decimals < 2 && x < limit; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
