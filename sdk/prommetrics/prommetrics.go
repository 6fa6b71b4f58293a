// Package prommetrics gives Prometheus the waits, holds, losses and renewals of a Coco client.
//
// No name of a resource becomes a label. To tell resources apart, see [WithGroup].
package prommetrics

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/outcome"
	"github.com/coco/coco/sdk/store"
)

// Option adjusts [New].
type Option struct{ group, prefix string }

// WithGroup labels the resources whose names begin with prefix. The first group that matches
// counts, and a group may be given several prefixes. All other resources are in the group "other".
func WithGroup(group, prefix string) Option { return Option{group, prefix} }

type observer struct {
	*metrics
	// groups ends with one that matches every name.
	groups []Option
}

// New registers the metrics and returns the observer to give to [sdk.WithObserver]. Any number
// of clients may share it.
func New(registerer prometheus.Registerer, opts ...Option) (sdk.Observer, error) {
	if registerer == nil {
		return nil, fmt.Errorf("prommetrics: %w: the registerer is nil", sdk.ErrInvalidArgument)
	}
	o := &observer{metrics: newMetrics()}
	for _, opt := range opts {
		if opt.group == "" || opt.prefix == "" || !utf8.ValidString(opt.group) {
			return nil, fmt.Errorf("prommetrics: %w: WithGroup(%q, %q) needs a group in UTF-8 and a prefix",
				sdk.ErrInvalidArgument, opt.group, opt.prefix)
		}
		o.groups = append(o.groups, opt)
	}
	o.groups = append(o.groups, Option{group: "other"})
	for _, g := range o.groups {
		o.startAtZero(g.group)
	}
	if err := registerer.Register(o.metrics); err != nil {
		return nil, fmt.Errorf("prommetrics: %w", err)
	}
	return o, nil
}

func (o *observer) labels(r store.Resource) (kind, group string) {
	for _, g := range o.groups {
		if group = g.group; strings.HasPrefix(r.Name, g.prefix) {
			break
		}
	}
	return string(r.Kind), group
}

func (o *observer) WaitStarted(_ context.Context, r store.Resource) func(error) {
	kind, group := o.labels(r)
	waiters, began := o.waiters.WithLabelValues(kind, group), time.Now()
	waiters.Inc()
	return func(err error) {
		waiters.Dec()
		o.waitTime.WithLabelValues(kind, group).Observe(time.Since(began).Seconds())
		o.acquisitions.WithLabelValues(kind, group, string(outcome.Of(err))).Inc()
	}
}

func (o *observer) HoldStarted(ctx context.Context, r store.Resource, _ int64) (context.Context, func(error)) {
	kind, group := o.labels(r)
	holders, began := o.holders.WithLabelValues(kind, group), time.Now()
	holders.Inc()
	return ctx, func(err error) {
		holders.Dec()
		o.holdTime.WithLabelValues(kind, group).Observe(time.Since(began).Seconds())
		if loss, ok := errors.AsType[*sdk.Loss](err); ok {
			o.losses.WithLabelValues(kind, group, string(loss.Reason)).Inc()
		}
	}
}

func (o *observer) Renewed(took time.Duration, err error) {
	result := outcome.OK
	if err != nil {
		result = outcome.Failed
	}
	o.renewals.WithLabelValues(string(result)).Inc()
	o.renewalTime.Observe(took.Seconds())
}

func (o *observer) StoreFailed(operation string, _ error) {
	o.storeErrors.WithLabelValues(operation).Inc()
}
