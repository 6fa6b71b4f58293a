// Package oteltrace records a Coco client's waits and holds as OpenTelemetry spans.
//
// "coco.wait" lasts from asking to the outcome, and "coco.hold" from the grant to the release or
// loss. Both are children of the caller's span, and work under the hold is a child of "coco.hold".
package oteltrace

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/outcome"
	"github.com/coco/coco/sdk/store"
)

type observer struct{ tracer trace.Tracer }

// New returns the observer to give to [sdk.WithObserver]. A nil provider is the global one.
func New(provider trace.TracerProvider) sdk.Observer {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return observer{provider.Tracer("github.com/coco/coco/sdk/oteltrace")}
}

func (o observer) start(ctx context.Context, name string, r store.Resource) (context.Context, trace.Span) {
	return o.tracer.Start(ctx, name,
		trace.WithAttributes(attribute.String("coco.kind", string(r.Kind)), attribute.String("coco.name", r.Name)))
}

func (o observer) WaitStarted(ctx context.Context, r store.Resource) func(error) {
	_, span := o.start(ctx, "coco.wait", r)
	return func(err error) {
		result := outcome.Of(err)
		span.SetAttributes(attribute.String("coco.outcome", string(result)))
		switch result {
		case outcome.OK:
		case outcome.Timeout:
			// Only the caller knows whether a busy resource is a failure. The message names the holder.
			span.SetAttributes(attribute.String("coco.busy", err.Error()))
		default:
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

func (o observer) HoldStarted(ctx context.Context, r store.Resource, token int64) (context.Context, func(error)) {
	ctx, span := o.start(ctx, "coco.hold", r)
	span.SetAttributes(attribute.Int64("coco.token", token))
	return ctx, func(err error) {
		if loss, ok := errors.AsType[*sdk.Loss](err); ok {
			span.SetAttributes(attribute.String("coco.loss_reason", string(loss.Reason)))
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

// Renewals and store calls belong to no one request, so they have no trace to join.

func (observer) Renewed(time.Duration, error) {}

func (observer) StoreFailed(string, error) {}
