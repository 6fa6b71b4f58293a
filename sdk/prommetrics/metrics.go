package prommetrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/outcome"
	"github.com/coco/coco/sdk/store"
)

// metrics is one collector, so that a failed registration leaves none of it behind.
type metrics struct {
	acquisitions, losses, renewals, storeErrors *prometheus.CounterVec
	holders, waiters                            *prometheus.GaugeVec
	waitTime, holdTime                          *prometheus.HistogramVec
	renewalTime                                 prometheus.Histogram

	scheduledRuns *prometheus.CounterVec
	runTime       *prometheus.HistogramVec
}

func newMetrics() *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "coco", Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "coco", Name: name, Help: help}, []string{"kind", "group"})
	}
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{
			Namespace: "coco", Name: name, Help: help,
			Buckets:                         []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 900, 3600},
			NativeHistogramBucketFactor:     1.1,
			NativeHistogramMaxBucketNumber:  160,
			NativeHistogramMinResetDuration: time.Hour,
		}
	}
	return &metrics{
		acquisitions: counter("acquisitions_total", "Acquisitions and waits for latches that have ended.", "kind", "group", "outcome"),
		losses:       counter("losses_total", "Holds that were lost.", "kind", "group", "reason"),
		renewals:     counter("renewals_total", "Attempts to renew a lease.", "outcome"),
		storeErrors:  counter("store_errors_total", "Calls to the store that failed, retried or not.", "operation"),
		holders:      gauge("holders", "Holds in this process."),
		waiters:      gauge("waiters", "Calls in this process that wait."),
		waitTime: prometheus.NewHistogramVec(
			seconds("wait_seconds", "Time from asking to the outcome, whatever it was."), []string{"kind", "group"}),
		holdTime: prometheus.NewHistogramVec(
			seconds("hold_seconds", "Time from the grant to the release or loss."), []string{"kind", "group"}),
		renewalTime: prometheus.NewHistogram(seconds("renewal_seconds", "Time that an attempt to renew a lease took.")),

		scheduledRuns: counter("schedule_runs_total", "Attempts at a schedule's ticks that have ended, and ticks that were missed.", "group", "outcome"),
		runTime:       prometheus.NewHistogramVec(seconds("schedule_run_seconds", "Time that an attempt at a tick took."), []string{"group"}),
	}
}

// startAtZero makes a group's series before their first event, which increase() would otherwise miss.
func (m *metrics) startAtZero(group string) {
	for _, kind := range store.Kinds() {
		m.waiters.WithLabelValues(string(kind), group)
		for _, result := range outcome.All {
			m.acquisitions.WithLabelValues(string(kind), group, string(result))
		}
		if kind == store.KindLatch {
			continue // Nobody holds a latch.
		}
		m.holders.WithLabelValues(string(kind), group)
		for _, reason := range []sdk.LossReason{
			sdk.LossUnrenewed, sdk.LossRevoked, sdk.LossRemoved, sdk.LossEvicted, sdk.LossMaxHold, sdk.LossClosed,
		} {
			m.losses.WithLabelValues(string(kind), group, string(reason))
		}
	}
	for _, result := range runOutcomes {
		m.scheduledRuns.WithLabelValues(group, string(result))
	}
	m.renewals.WithLabelValues(string(outcome.OK))
	m.renewals.WithLabelValues(string(outcome.Failed))
}

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{
		m.acquisitions, m.losses, m.renewals, m.storeErrors, m.holders, m.waiters, m.waitTime, m.holdTime, m.renewalTime,
		m.scheduledRuns, m.runTime,
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.all() {
		c.Describe(out)
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.all() {
		c.Collect(out)
	}
}
