package prommetrics_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/prommetrics"
)

func ExampleNew() {
	store := memstore.New()
	metrics, err := prommetrics.New(prometheus.DefaultRegisterer, prommetrics.WithGroup("orders", "order:"))
	if err != nil {
		log.Fatal(err)
	}
	coco, err := sdk.New(store, sdk.WithObserver(metrics))
	if err != nil {
		log.Fatal(err)
	}
	defer coco.Close()
	http.Handle("/metrics", promhttp.Handler())
}
