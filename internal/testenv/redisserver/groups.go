package redisserver

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/coco/coco/internal/testenv"
)

// MasterName is what a [Pair]'s sentinel calls it.
const MasterName = "coco"

// Pair is a master and its replica, under one sentinel. It fails over only when it is told to.
type Pair struct{ Master, Replica, Sentinel *Server }

// StartPair returns when the pair can fail over.
func StartPair(tb testing.TB) *Pair {
	tb.Helper()
	p := &Pair{Master: Start(tb)}
	p.Replica = Start(tb, fmt.Sprint("replicaof 127.0.0.1 ", p.Master.Number))
	testenv.Check(tb, p.awaitSync())
	p.Sentinel = start(tb, []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1", MasterName, p.Master.Number),
		"sentinel down-after-milliseconds " + MasterName + " 60000",
	}, "--sentinel")
	return p
}

func (p *Pair) awaitSync() error {
	return testenv.Await("the replica to sync", func() bool { return p.Replica.Says("master_link_status:up", "INFO", "replication") })
}

// FailOver kills the master, has the sentinel promote the replica, and brings the old master back
// as an empty replica.
func (p *Pair) FailOver() error {
	ask := func(words ...any) bool { return p.Sentinel.Admin.Do(context.Background(), words...).Err() == nil }
	p.Master.Kill()
	if err := testenv.Await("the failover to begin", func() bool { return ask("SENTINEL", "FAILOVER", MasterName) }); err != nil {
		return err
	}
	if err := testenv.Await("the failover to end", func() bool {
		return p.Sentinel.Says(fmt.Sprint(p.Replica.Number), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName) &&
			!p.Sentinel.Says("failover_in_progress", "SENTINEL", "MASTER", MasterName)
	}); err != nil {
		return err
	}
	p.Master, p.Replica = p.Replica, p.Master
	if err := p.Replica.Start("--replicaof", "127.0.0.1", fmt.Sprint(p.Master.Number)); err != nil {
		return err
	}
	return p.awaitSync()
}

// StartCluster returns three masters that serve all the slots.
func StartCluster(tb testing.TB) []*Server {
	tb.Helper()
	const size, slots = 3, 16384
	var nodes []*Server
	var firstBus int
	for i := range size {
		bus := testenv.Port(tb)
		node := Start(tb, "cluster-enabled yes", fmt.Sprint("cluster-port ", bus.Number))
		testenv.Check(tb, node.Admin.ClusterAddSlotsRange(tb.Context(), i*slots/size, (i+1)*slots/size-1).Err())
		testenv.Check(tb, node.Admin.Do(tb.Context(), "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		if nodes = append(nodes, node); i == 0 {
			firstBus = bus.Number
		} else {
			testenv.Check(tb, node.Admin.Do(tb.Context(), "CLUSTER", "MEET", "127.0.0.1", nodes[0].Number, firstBus).Err())
		}
	}
	testenv.Eventually(tb, "the cluster to form", func() bool {
		return !slices.ContainsFunc(nodes, func(node *Server) bool { return !node.Says("cluster_state:ok", "CLUSTER", "INFO") })
	})
	return nodes
}
