package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/testenv/etcdcluster"
	"github.com/coco/coco/internal/testenv/secureetcd"
)

const (
	peerPrefix = "/peer/"
	// queues is where the claims lie.
	queues = etcdstore.DefaultPrefix + "@/queue/"
)

// cluster is etcd in processes of its own, with its default settings, and the way that clients reach it.
type cluster struct {
	*etcdcluster.Cluster
	endpoints []string
	// user is empty while auth is off.
	user string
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

func startCluster(members int) (*cluster, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	started, err := etcdcluster.StartSyncing(self, members)
	if err != nil {
		return nil, err
	}
	return &cluster{Cluster: started, endpoints: started.Endpoints()}, nil
}

// useRole turns auth on. Later connections have rights under Coco's prefix and the peer's, and no others.
func (c *cluster) useRole(ctx context.Context) error {
	c.user = secureetcd.Writer
	return c.EnableAuth(ctx, etcdstore.DefaultPrefix, peerPrefix)
}

func (c *cluster) address() string { return c.endpoints[0] }

// at is the same cluster for clients that connect to another address.
func (c *cluster) at(address string) *cluster {
	return &cluster{c.Cluster, []string{address}, c.user}
}

func (c *cluster) restart() error {
	c.Members[0].Kill()
	if err := c.Members[0].Start(); err != nil {
		return err
	}
	_, err := c.Leader()
	return err
}

// connect opens a connection of its own.
func (c *cluster) connect(done *cleanups) (*clientv3.Client, error) {
	client, err := etcdcluster.Connect(c.user, c.endpoints...)
	if err == nil {
		done.add(func() { _ = client.Close() })
	}
	return client, err
}

func (c *cluster) writes(ctx context.Context) (float64, error) {
	status, err := c.Admin.Status(ctx, c.Endpoints()[0])
	if err != nil {
		return 0, err
	}
	return float64(status.RaftIndex), nil
}

func (c *cluster) openStore(address string, done *cleanups) (inspectableStore, error) {
	connection, err := c.at(address).connect(done)
	if err != nil {
		return nil, err
	}
	return etcdstore.New(connection)
}

func (c *cluster) bystander() string { return "etcd " + c.Endpoints()[0] + " " + c.user }

// requests counts gRPC messages, so those on streams are included.
func (c *cluster) requests(ctx context.Context) (total float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Endpoints()[0]+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	const metric = "grpc_server_msg_received_total"
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if series, value, _ := strings.Cut(lines.Text(), " "); strings.HasPrefix(series, metric) {
			count, err := strconv.ParseFloat(value, 64)
			if err != nil {
				return 0, err
			}
			total += count
		}
	}
	if total == 0 {
		return 0, fmt.Errorf("etcd's metrics have no %s", metric)
	}
	return total, lines.Err()
}

// awaitClaims waits until the resources of a kind have this many claims in all.
func (c *cluster) awaitClaims(ctx context.Context, kind string, claims int) error {
	for {
		resp, err := c.Admin.Get(ctx, queues+kind+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil || resp.Count == int64(claims) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *cluster) leases(ctx context.Context) (ids []clientv3.LeaseID, err error) {
	resp, err := c.Admin.Leases(ctx)
	if err != nil {
		return nil, err
	}
	for _, lease := range resp.Leases {
		ids = append(ids, lease.ID)
	}
	return ids, nil
}

func (c *cluster) leasesOfClaims(ctx context.Context) (map[clientv3.LeaseID]bool, error) {
	resp, err := c.Admin.Get(ctx, queues, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	ids := map[clientv3.LeaseID]bool{}
	for _, claim := range resp.Kvs {
		ids[clientv3.LeaseID(claim.Lease)] = true
	}
	return ids, nil
}
