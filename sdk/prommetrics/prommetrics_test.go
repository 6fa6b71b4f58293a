package prommetrics_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	dto "github.com/prometheus/client_model/go"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/prommetrics"
	"github.com/coco/coco/sdk/store"
)

type bench struct {
	*testing.T
	*sdk.Client
	mem      *memstore.Store
	registry *prometheus.Registry
}

func observed(t *testing.T, test func(*bench), opts ...prommetrics.Option) {
	synctest.Test(t, func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		b := &bench{T: t, mem: memstore.New(memstore.WithLogger(quiet)), registry: prometheus.NewPedanticRegistry()}
		observer, err := prommetrics.New(b.registry, opts...)
		b.ok(err)
		b.Client, err = sdk.New(b.mem, sdk.WithObserver(observer), sdk.WithLogger(quiet))
		b.ok(err)
		defer b.Close()
		test(b)
		if problems, err := testutil.GatherAndLint(b.registry); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v %v", problems, err)
		}
	})
}

func (b *bench) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) take(opts ...sdk.Option) *sdk.Hold {
	b.Helper()
	hold, err := b.Lock("job", opts...).Acquire(b.Context())
	b.ok(err)
	return hold
}

// series are keyed by the name and the labels' values, in the order of the labels' names.
func (b *bench) series() map[string]*dto.Metric {
	synctest.Wait()
	families, err := b.registry.Gather()
	b.ok(err)
	all := map[string]*dto.Metric{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "coco_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			all[key] = m
		}
	}
	return all
}

// shows checks counters, gauges and the sums of histograms.
func (b *bench) shows(want map[string]float64) {
	b.Helper()
	all := b.series()
	for key, value := range want {
		m := all[key]
		if got := m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum(); m == nil || got != value {
			b.Errorf("%s is %v (present: %v), want %v", key, got, m != nil, value)
		}
	}
}

func nothing(context.Context) error { return nil }

func TestWaitsAndHolds(t *testing.T) {
	observed(t, func(b *bench) {
		hold := b.take()
		b.ok(b.Lock("job").Do(hold.Context(), nothing))
		go b.Lock("job", sdk.WithWait(time.Hour)).Do(b.Context(), nothing) //nolint:errcheck // The metrics tell.
		b.shows(map[string]float64{"holders other lock": 1, "waiters other lock": 1, "acquisitions_total other lock ok": 2})

		time.Sleep(25 * time.Second)
		b.ok(hold.Release())
		b.shows(map[string]float64{
			"holders other lock": 0, "waiters other lock": 0, "acquisitions_total other lock ok": 3,
			"wait_seconds other lock": 25, "hold_seconds other lock": 25, "renewals_total ok": 2, "renewals_total failed": 0,
		})
		if h := b.series()["hold_seconds other lock"].GetHistogram(); h.GetSampleCount() != 2 || len(h.GetBucket()) == 0 || len(h.GetPositiveSpan()) == 0 {
			b.Errorf("want two holds in a histogram that is both classic and native: %v", h)
		}
	})
}

func TestOutcomes(t *testing.T) {
	observed(t, func(b *bench) {
		hold := b.take()
		_, _ = b.Lock("job").TryAcquire(b.Context(), time.Second)
		deadline, cancel := context.WithTimeout(b.Context(), time.Second)
		_, _ = b.Lock("job").Acquire(deadline)
		cancel()
		cancelled, cancel := context.WithCancel(b.Context())
		cancel()
		_, _ = b.Lock("job").Acquire(cancelled)

		latch, err := b.Latch(b.Context(), "job", 1, time.Second)
		b.ok(err)
		_ = latch.Await(b.Context())

		b.mem.Lose(store.KindLock, "job")
		<-hold.Context().Done()
		_, _ = b.Lock("job").Acquire(hold.Context())
		_ = hold.Release()

		b.mem.GoOffline()
		_ = b.Lock("free").Do(b.Context(), nothing)
		b.mem.GoOnline()
		b.ok(b.Close())
		_ = b.Lock("job").Do(b.Context(), nothing)
		b.shows(map[string]float64{
			"acquisitions_total other lock timeout": 2, "acquisitions_total other lock interrupted": 1,
			"acquisitions_total other lock lost": 1, "acquisitions_total other lock unavailable": 1,
			"acquisitions_total other lock closed": 1, "acquisitions_total other latch failed": 1,
			"waiters other lock": 0, "waiters other latch": 0,
		})
	})
}

func TestLossesStartAtZeroAndCountByReason(t *testing.T) {
	for reason, lose := range map[sdk.LossReason]func(*bench){
		sdk.LossEvicted:   func(b *bench) { b.mem.Lose(store.KindLock, "job") },
		sdk.LossRemoved:   func(b *bench) { b.mem.TakeAway(store.KindLock, "job") },
		sdk.LossRevoked:   func(b *bench) { b.mem.Revoke(store.KindLock, "job") },
		sdk.LossUnrenewed: func(b *bench) { b.mem.GoOffline() },
		sdk.LossClosed:    func(b *bench) { _ = b.Close() },
		sdk.LossMaxHold:   func(*bench) {},
	} {
		t.Run(string(reason), func(t *testing.T) {
			observed(t, func(b *bench) {
				key := "losses_total other lock " + string(reason)
				b.shows(map[string]float64{key: 0})
				hold := b.take(sdk.WithMaxHold(time.Minute))
				lose(b)
				<-hold.Context().Done()
				b.shows(map[string]float64{key: 1, "holders other lock": 0})
				_ = hold.Release()
				b.shows(map[string]float64{key: 1, "holders other lock": 0})
			})
		})
	}
}

func TestAFailedRenewal(t *testing.T) {
	observed(t, func(b *bench) {
		defer b.take().Release()
		b.mem.GoOffline()
		time.Sleep(10*time.Second + time.Millisecond)
		b.mem.GoOnline()
		b.shows(map[string]float64{"renewals_total failed": 1, "store_errors_total renew": 1})
	})
}

func TestGroupsBoundTheSeries(t *testing.T) {
	observed(t, func(b *bench) {
		use := func(from, to int) (series int) {
			for i := from; i < to; i++ {
				for _, prefix := range []string{"order:eu:", "order:", "refund:", "user:"} {
					b.ok(b.Lock(fmt.Sprint(prefix, i)).Do(b.Context(), nothing))
				}
			}
			return len(b.series())
		}
		if first, later := use(0, 1), use(1, 100); first != later {
			b.Errorf("%d series grew to %d", first, later)
		}
		b.shows(map[string]float64{
			"acquisitions_total eu lock ok": 100, "acquisitions_total orders lock ok": 200, "acquisitions_total other lock ok": 100,
		})
	}, prommetrics.WithGroup("eu", "order:eu:"), prommetrics.WithGroup("orders", "order:"), prommetrics.WithGroup("orders", "refund:"))
}

func TestNewRefuses(t *testing.T) {
	registry := prometheus.NewRegistry()
	for _, bad := range []prommetrics.Option{{}, prommetrics.WithGroup("", "a"), prommetrics.WithGroup("a", ""), prommetrics.WithGroup("\xff", "a")} {
		if _, err := prommetrics.New(registry, bad); !errors.Is(err, sdk.ErrInvalidArgument) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	if _, err := prommetrics.New(nil); !errors.Is(err, sdk.ErrInvalidArgument) {
		t.Errorf("no registerer: %v", err)
	}
	if _, err := prommetrics.New(registry); err != nil {
		t.Fatal(err)
	}
	if _, err := prommetrics.New(registry); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("a second time: %v", err)
	}
}

func TestMembersAndOwnedPartitionsShowWithNoSeriesForEach(t *testing.T) {
	observed(t, func(b *bench) {
		work := func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return nil
		}
		go func() {
			_ = b.Group("api").Join(b.Context(), "", func(ctx context.Context) error { return work(ctx, 0) })
		}()
		go func() { _ = b.Partitions("orders", 2).Run(b.Context(), work) }()
		time.Sleep(time.Second)
		few := len(b.series())
		go func() { _ = b.Partitions("orders-eu", 100).Run(b.Context(), work) }()
		time.Sleep(time.Second)
		b.shows(map[string]float64{"holders orders partition": 102, "holders orders partition-set": 2, "holders other group": 1})
		if many := len(b.series()); many != few {
			b.Errorf("the series went from %d to %d", few, many)
		}
		b.ok(b.Shutdown(b.Context()))
		b.shows(map[string]float64{"holders orders partition": 0, "holders orders partition-set": 0, "holders other group": 0})
	}, prommetrics.WithGroup("orders", "orders"))
}
