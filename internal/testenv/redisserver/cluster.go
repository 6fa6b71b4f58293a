package redisserver

import (
	"fmt"
	"slices"
	"testing"

	"github.com/coco/coco/internal/testenv"
)

// StartCluster returns three masters that serve all the slots.
func StartCluster(tb testing.TB) []*Server {
	tb.Helper()
	const size, slots = 3, 16384
	var nodes []*Server
	for i := range size {
		node := startNode(tb)
		testenv.Check(tb, node.Admin.ClusterAddSlotsRange(tb.Context(), i*slots/size, (i+1)*slots/size-1).Err())
		testenv.Check(tb, node.Admin.Do(tb.Context(), "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		if nodes = append(nodes, node); i > 0 {
			meet(tb, node, nodes[0])
		}
	}
	testenv.Eventually(tb, "the cluster to form", func() bool {
		return !slices.ContainsFunc(nodes, func(node *Server) bool { return !node.Says("cluster_state:ok", "CLUSTER", "INFO") })
	})
	return nodes
}

// AddReplica returns when a new node of the Cluster has synced with master, and knows who has each slot. A client
// that read the topology from it before then would find no nodes, and keep that answer for a minute.
func AddReplica(tb testing.TB, master *Server) *Server {
	tb.Helper()
	node, id := startNode(tb), master.Admin.ClusterMyID(tb.Context()).Val()
	meet(tb, node, master)
	testenv.Eventually(tb, "the node to meet its master", func() bool { return node.Admin.ClusterReplicate(tb.Context(), id).Err() == nil })
	testenv.Eventually(tb, "the replica to sync", func() bool { return master.Says("state=online", "INFO", "replication") })
	testenv.Eventually(tb, "the replica to learn the slots", func() bool { return node.Says("cluster_state:ok", "CLUSTER", "INFO") })
	return node
}

func startNode(tb testing.TB) *Server {
	tb.Helper()
	return Start(tb, "cluster-enabled yes", fmt.Sprint("cluster-port ", testenv.Port(tb).Number))
}

func meet(tb testing.TB, node, other *Server) {
	tb.Helper()
	bus := other.Admin.ConfigGet(tb.Context(), "cluster-port").Val()["cluster-port"]
	testenv.Check(tb, node.Admin.Do(tb.Context(), "CLUSTER", "MEET", "127.0.0.1", other.Number, bus).Err())
}
