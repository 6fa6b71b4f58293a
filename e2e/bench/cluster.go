package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// memberVariable makes this program an etcd member: it holds its name, folder, client address
// and the whole cluster, a line each.
const memberVariable = "COCO_BENCH_MEMBER"

// serveIfMember runs etcd with its default settings, fsync included, until standard input closes.
func serveIfMember() {
	spec := strings.Split(os.Getenv(memberVariable), "\n")
	if len(spec) != 5 {
		return
	}
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir, cfg.InitialCluster = spec[0], spec[1], spec[4]
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: spec[2]}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: spec[3]}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, cfg.ListenPeerUrls
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.EnablePprof = true
	if _, err := embed.StartEtcd(cfg); err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// cluster is etcd in processes of its own.
type cluster struct {
	endpoints []string
	admin     *clientv3.Client
	cleanups
}

// cleanups run in reverse order.
type cleanups []func()

func (c *cleanups) add(cleanup func()) { *c = append(*c, cleanup) }

func (c *cleanups) close() {
	for len(*c) > 0 {
		last := len(*c) - 1
		(*c)[last]()
		*c = (*c)[:last]
	}
}

func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

func startCluster(ctx context.Context, members int) (_ *cluster, err error) {
	c := &cluster{}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	self, errSelf := os.Executable()
	dir, errDir := os.MkdirTemp("", "coco-bench-")
	c.add(func() { _ = os.RemoveAll(dir) })
	addresses, errAddresses := freeAddresses(2 * members)
	if err := errors.Join(errSelf, errDir, errAddresses); err != nil {
		return nil, err
	}
	c.endpoints = addresses[:members]
	var peers []string
	for i, address := range addresses[members:] {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, address))
	}
	for i := range members {
		name := fmt.Sprint("m", i)
		cmd := exec.Command(self)
		cmd.Stderr = os.Stderr
		cmd.Env = append(os.Environ(), memberVariable+"="+strings.Join(
			[]string{name, filepath.Join(dir, name), addresses[i], addresses[members+i], strings.Join(peers, ",")}, "\n"))
		lifeline, err := cmd.StdinPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return nil, err
		}
		c.add(func() { _ = lifeline.Close(); _ = cmd.Wait() })
	}
	if c.admin, err = c.connect(&c.cleanups); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, endpoint := range c.endpoints {
		if _, err := c.admin.Status(ctx, endpoint); err != nil {
			return nil, fmt.Errorf("etcd did not start: %w", err)
		}
	}
	return c, nil
}

// connect opens a connection of its own.
func (c *cluster) connect(done *cleanups) (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: c.endpoints, Logger: zap.NewNop()})
	if err == nil {
		done.add(func() { _ = client.Close() })
	}
	return client, err
}

// compact gives each round the same start.
func (c *cluster) compact(ctx context.Context) error {
	put, err := c.admin.Put(ctx, "/bench/round", "")
	if err == nil {
		_, err = c.admin.Compact(ctx, put.Header.Revision, clientv3.WithCompactPhysical())
	}
	return err
}

func (c *cluster) usage(ctx context.Context) (usage, error) {
	// Hashing makes the member commit its batch, and so brings its size up to date.
	if _, err := c.admin.HashKV(ctx, c.endpoints[0], 0); err != nil {
		return usage{}, err
	}
	status, err := c.admin.Status(ctx, c.endpoints[0])
	if err != nil {
		return usage{}, err
	}
	return usage{requests: float64(status.RaftIndex), bytes: float64(status.DbSizeInUse)}, nil
}
