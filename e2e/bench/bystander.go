package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv/etcdcluster"
)

// bystanderVariable holds what backend.bystander returns.
const bystanderVariable = "COCO_BENCH_BYSTANDER"

// bystand says how a program that shares the server, and sends 100 requests a second, fares during work.
// It has a process of its own, so that it waits for the server and not for the clients' goroutines.
func (s *scene) bystand(work func() error) (string, error) {
	var done cleanups
	defer done.close()
	bystander, output, err := startSelf(bystanderVariable+"="+s.bystander(), &done)
	if err != nil {
		return "", err
	}
	if _, err := output.ReadString('\n'); err != nil {
		return "", fmt.Errorf("the bystander did not start: %w", err)
	}
	err = work()
	bystander.Tell("stop")
	report, failure := output.ReadString('\n')
	if failure != nil {
		err = errors.Join(err, fmt.Errorf("the bystander failed: %w", failure))
	}
	return strings.TrimSpace(report), err
}

// serveIfBystander returns at once unless bystand ran this program. Then it prints one line when it is
// connected, and its report once it has read one.
func serveIfBystander() {
	target := strings.Split(os.Getenv(bystanderVariable), " ")
	if len(target) != 3 {
		return
	}
	probe, err := connectProbe(target[0], target[1], target[2])
	if err == nil {
		err = probe()
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("connected")
	var stopped atomic.Bool
	go func() {
		bufio.NewScanner(os.Stdin).Scan()
		stopped.Store(true)
	}()
	probes := atRate(10*time.Millisecond, func(int) bool { return !stopped.Load() }, func(int) (time.Duration, error) {
		began := time.Now()
		err := probe()
		return time.Since(began), err
	})
	if probes.err != nil {
		log.Fatal(probes.err)
	}
	fmt.Printf("a bystander's p99 is %s ms and its longest wait %s ms\n", probes.percentile(99), probes.percentile(100))
	time.Sleep(time.Hour) // It is killed once its report has been read.
}

// connectProbe returns one small request of a program that does not use Coco.
func connectProbe(kind, address, user string) (func() error, error) {
	ctx := context.Background()
	if kind == "redis" {
		client := redis.NewClient(&redis.Options{Addr: address})
		return func() error { return client.Ping(ctx).Err() }, nil
	}
	// It writes, because a write waits for all those ahead of it to be applied.
	client, err := etcdcluster.Connect(user, address)
	return func() error {
		_, err := client.Put(ctx, peerPrefix+"bystander", "")
		return err
	}, err
}
