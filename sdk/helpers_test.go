package sdk_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

// The contract's defaults.
const (
	lease    = 30 * time.Second
	margin   = lease / 5
	interval = 10 * time.Second
)

var (
	job = rig.Lock("job")
	// meansToPoll is the default interval, given so that a store which has to be polled is not logged.
	meansToPoll = sdk.WithPollInterval(50 * time.Millisecond)
	errWork     = errors.New("the work failed")
	quiet       = memstore.WithLogger(slog.New(slog.DiscardHandler))
)

func TestMain(m *testing.M) {
	// The examples' warnings about the in-memory store would push a failure out of sight.
	slog.SetLogLoggerLevel(slog.LevelError)
	goleak.VerifyTestMain(m)
}

// flavour is memstore with some of its optional interfaces, each of which the SDK uses differently.
type flavour func(*memstore.Store) store.Store

func whole(s *memstore.Store) store.Store { return s }

func polled(s *memstore.Store) store.Store { return storetest.WithoutNotifications(s) }

func mirrored(s *memstore.Store) store.Store {
	return struct {
		store.Store
		store.Notifier
	}{s, s}
}

var flavours = map[string]flavour{"turns": whole, "mirrored": mirrored, "polled": polled}

// bench is a rig on memstore in a synctest bubble. The bubble fails a test that leaves a goroutine.
type bench struct {
	*rig.Rig
	mem   *memstore.Store
	start time.Time
}

func bubble(t *testing.T, test func(*bench)) {
	t.Helper()
	bubbleOn(t, whole, test)
}

func bubbleOn(t *testing.T, as flavour, test func(*bench), opts ...memstore.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New(append(opts, quiet)...)
		clock := rig.Clock{Exact: true, Slack: time.Millisecond, Limit: 48 * time.Hour}
		test(&bench{rig.New(t, clock, func() store.Store { return as(mem) }), mem, time.Now()})
	})
}

// each runs test in a bubble of its own for each case.
func each[T any](t *testing.T, cases map[string]T, test func(*bench, T)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { bubble(t, func(b *bench) { test(b, c) }) })
	}
}

func eachPrimitive(t *testing.T, test func(*bench, rig.Primitive)) {
	t.Helper()
	primitives := map[string]rig.Primitive{}
	for _, p := range rig.Primitives {
		primitives[p.Name] = p
	}
	each(t, primitives, test)
}

func (b *bench) now() time.Duration { return time.Since(b.start) }

// at sleeps until this long after the start, and lets everything that is due then happen.
func (b *bench) at(d time.Duration) {
	b.Helper()
	b.True(b.now() <= d, "it is %v, past %v", b.now(), d)
	time.Sleep(d - b.now())
	synctest.Wait()
}

func (b *bench) timeIs(want time.Duration) {
	b.Helper()
	rig.Equal(b.Rig, "the time", b.now(), want)
}

// turns checks that a condition becomes true at this very nanosecond.
func (b *bench) turns(d time.Duration, what string, holds func() bool) {
	b.Helper()
	b.at(d - 1)
	b.True(!holds(), "%s before %v", what, d)
	b.at(d)
	b.True(holds(), "it is %v, and not yet so that %s", d, what)
}

func (b *bench) endsAt(ctx context.Context, d time.Duration, cause error) {
	b.Helper()
	b.turns(d, "the context has ended", func() bool { return ctx.Err() != nil })
	b.Is(context.Cause(ctx), cause)
}

func (b *bench) freedAt(r store.Resource, d time.Duration) {
	b.Helper()
	b.turns(d, r.String()+" is free", func() bool { return len(b.Claims(r)) == 0 })
}

// timed returns how long f took, and its error.
func timed(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}

func (b *bench) offsets(calls []rig.Call) (offsets []time.Duration) {
	for _, c := range calls {
		offsets = append(offsets, c.At.Sub(b.start))
	}
	return offsets
}
