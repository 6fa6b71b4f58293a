package etcdstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/testenv/audience"
	"github.com/coco/coco/sdk/store"
)

// audienceTraffic counts a client's watch events, and its requests of any kind that mention the resource.
type audienceTraffic struct {
	traffic
	seen *audience.Traffic
}

func (a *audienceTraffic) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		response, _ := event.Payload.(*pb.WatchResponse)
		a.seen.Events.Add(int64(len(response.GetEvents())))
	case *stats.OutPayload:
		if strings.Contains(fmt.Sprint(event.Payload), audience.Name) {
			a.seen.Requests.Add(1)
		}
	}
}

func TestAChangeCostsEachListenerOneEvent(t *testing.T) {
	t.Parallel()
	server := startCluster(t).Server
	audience.Run(t, func(t *testing.T, prefix string, seen *audience.Traffic) store.Store {
		c, counting := clusterOf(t, server), grpc.WithStatsHandler(&audienceTraffic{seen: seen})
		client := c.connect(clientv3.Config{Endpoints: []string{c.Endpoint}, DialOptions: []grpc.DialOption{counting}})
		return c.storeOn(client, etcdstore.WithPrefix(prefix))
	})
}
