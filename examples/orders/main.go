// Orders is a service that runs as several pods on one etcd. It has a lock and fenced writes for
// each order, a limit on exports, a nightly job, a leader, metrics and a graceful shutdown.
//
// With no flags it starts a throw-away etcd and three copies of itself, and puts them to work.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/examples/internal/pods"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/prommetrics"
)

func main() {
	endpoints := flag.String("endpoints", "", "etcd's addresses; with them, this is one pod")
	listen := flag.String("listen", "127.0.0.1:0", "the pod's address")
	night := flag.Duration("night", 24*time.Hour, "the time between nightly jobs")
	flag.Parse()
	var err error
	if *endpoints == "" {
		err = pods.WithEtcd(tour)
	} else {
		err = serve(strings.Split(*endpoints, ","), *listen, *night)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(endpoints []string, address string, night time.Duration) error {
	terminated, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer etcd.Close()
	store, err := etcdstore.New(etcd)
	if err != nil {
		return err
	}
	metrics, err := prommetrics.New(prometheus.DefaultRegisterer, prommetrics.WithGroup("orders", "order:"))
	if err != nil {
		return err
	}
	coco, err := sdk.New(store, sdk.WithObserver(metrics))
	if err != nil {
		return err
	}
	defer coco.Close()

	s := &service{coco: coco, etcd: etcd}
	http.HandleFunc("POST /orders/{id}/items", respond(s.addItem))
	http.HandleFunc("POST /exports", respond(s.export))
	http.Handle("GET /metrics", promhttp.Handler())
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	server, failed := &http.Server{ReadHeaderTimeout: 10 * time.Second}, make(chan error, 3)
	go func() { failed <- server.Serve(listener) }()
	go func() { failed <- coco.Schedule("nightly", sdk.Every(night)).Run(context.Background(), s.nightly) }()
	go func() { failed <- coco.Election("feed").Run(context.Background(), listener.Addr().String(), s.feed) }()
	select {
	case err := <-failed:
		return err
	case <-terminated.Done():
	}

	// Requests finish first, and then Shutdown ends both Runs, so that the next pod takes over at once.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), coco.Shutdown(ctx))
}
