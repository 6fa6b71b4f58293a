package oteltrace_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/oteltrace"
	"github.com/coco/coco/sdk/store"
)

func traced(t *testing.T, processor trace.SpanProcessor) (*sdk.Client, *memstore.Store, *trace.TracerProvider) {
	quiet := slog.New(slog.DiscardHandler)
	mem, provider := memstore.New(memstore.WithLogger(quiet)), trace.NewTracerProvider(trace.WithSpanProcessor(processor))
	coco, err := sdk.New(mem, sdk.WithObserver(oteltrace.New(provider)), sdk.WithLogger(quiet), sdk.WithOwner("pod-a"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = coco.Close() })
	return coco, mem, provider
}

// describe gives a line for each span, in the order that they ended.
func describe(spans []trace.ReadOnlySpan) (lines []string) {
	for _, span := range spans {
		line := fmt.Sprint(span.Name(), " ", span.EndTime().Sub(span.StartTime()), " ", span.Status().Code)
		if i := slices.IndexFunc(spans, func(p trace.ReadOnlySpan) bool { return p.SpanContext().Equal(span.Parent()) }); i >= 0 {
			line += " in " + spans[i].Name()
		}
		for _, a := range span.Attributes() {
			value := a.Value.String()
			if strings.Contains(value, `held by "pod-a"`) {
				value = "pod-a"
			}
			line += fmt.Sprintf(" %s=%s", strings.TrimPrefix(string(a.Key), "coco."), value)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		coco, mem, provider := traced(t, recorder)
		tracer, lock := provider.Tracer("test"), coco.Lock("job")
		ctx, request := tracer.Start(t.Context(), "request")

		first, err := lock.Acquire(ctx)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = lock.TryAcquire(ctx, time.Second)
		_, work := tracer.Start(first.Context(), "work")
		work.End()
		_ = first.Release()

		second, err := lock.Acquire(ctx)
		if err != nil {
			t.Fatal(err)
		}
		mem.Lose(store.KindLock, "job")
		synctest.Wait()
		_ = second.Release()
		_ = coco.Close()
		_, _ = lock.Acquire(ctx)
		request.End()

		want := []string{
			"coco.wait 0s Unset in request kind=lock name=job outcome=ok",
			"coco.wait 1s Unset in request kind=lock name=job outcome=timeout busy=pod-a",
			"work 0s Unset in coco.hold",
			fmt.Sprintf("coco.hold 1s Unset in request kind=lock name=job token=%d", first.Token()),
			"coco.wait 0s Unset in request kind=lock name=job outcome=ok",
			fmt.Sprintf("coco.hold 0s Error in request kind=lock name=job token=%d loss_reason=evicted", second.Token()),
			"coco.wait 0s Error in request kind=lock name=job outcome=closed",
			"request 1s Unset",
		}
		if got := describe(recorder.Ended()); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

type brokenProcessor struct {
	trace.SpanProcessor
	onEnd func()
}

func (p brokenProcessor) OnEnd(trace.ReadOnlySpan) { p.onEnd() }

func TestABrokenExporterCostsNoLease(t *testing.T) {
	for name, onEnd := range map[string]func(){
		"slow":      func() { time.Sleep(10 * time.Minute) },
		"panicking": func() { panic("exporter bug") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				coco, _, _ := traced(t, brokenProcessor{tracetest.NewSpanRecorder(), onEnd})
				err := coco.Lock("kept").Do(t.Context(), func(ctx context.Context) error {
					// A loss ends a span away from any caller's goroutine.
					err := coco.Lock("short", sdk.WithMaxHold(time.Second)).Do(ctx, func(ctx context.Context) error {
						<-ctx.Done()
						return nil
					})
					if !errors.Is(err, sdk.ErrLost) {
						t.Errorf("the short hold ended with %v", err)
					}
					time.Sleep(time.Hour)
					return context.Cause(ctx)
				})
				if err != nil {
					t.Error(err)
				}
			})
		})
	}
}
