package oteltrace_test

import (
	"log"

	"go.opentelemetry.io/otel"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/oteltrace"
)

func ExampleNew() {
	store := memstore.New()
	coco, err := sdk.New(store, sdk.WithObserver(oteltrace.New(otel.GetTracerProvider())))
	if err != nil {
		log.Fatal(err)
	}
	defer coco.Close()
}
