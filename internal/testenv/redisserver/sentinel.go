package redisserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
)

// MasterName is what a [Group]'s sentinels call it.
const MasterName = "coco"

// downAfter, in milliseconds, is so long that no busy machine makes a server seem down.
const downAfter = 60000

// Group is a master and its replicas, under sentinels. It fails over only when it is told to.
type Group struct {
	Master   *Member
	Replicas []*Member
	// Sentinel is the first of Sentinels, and carries out the failovers.
	Sentinel  *Server
	Sentinels []*Server
}

// Member is a server that the rest of its group reaches through Link, whose address the sentinels give out.
// A client that dials Address instead stays with the server when the link is cut.
type Member struct {
	*Server
	Link *proxy.Proxy
}

func (m *Member) linkPort() string {
	_, port, _ := net.SplitHostPort(m.Link.Address)
	return port
}

// StartPair starts a group with one replica and one sentinel.
func StartPair(tb testing.TB) *Group {
	tb.Helper()
	return StartGroup(tb, 1, 1)
}

// StartGroup returns when the sentinels know the whole group.
func StartGroup(tb testing.TB, replicas, sentinels int) *Group {
	tb.Helper()
	member := func() *Member {
		server := Start(tb)
		return &Member{server, proxy.Start(tb, server.Address)}
	}
	g := &Group{Master: member()}
	for range replicas {
		r := member()
		testenv.Check(tb, r.Admin.ConfigSet(tb.Context(), "replica-announce-port", r.linkPort()).Err())
		testenv.Check(tb, r.Admin.Do(tb.Context(), "REPLICAOF", "127.0.0.1", g.Master.linkPort()).Err())
		g.Replicas = append(g.Replicas, r)
	}
	testenv.Check(tb, g.awaitSync())
	for range sentinels {
		// No quorum of this size can form.
		g.Sentinels = append(g.Sentinels, start(tb, []string{
			fmt.Sprintf("sentinel monitor %s 127.0.0.1 %s %d", MasterName, g.Master.linkPort(), sentinels+1),
			fmt.Sprintf("sentinel down-after-milliseconds %s %d", MasterName, downAfter),
		}, "--sentinel"))
	}
	g.Sentinel = g.Sentinels[0]
	testenv.Eventually(tb, "the sentinels to know the group", func() bool {
		return !slices.ContainsFunc(g.Sentinels, func(s *Server) bool {
			return !s.Says(fmt.Sprintf("slaves=%d,sentinels=%d", replicas, sentinels), "INFO", "sentinel")
		})
	})
	return g
}

// Members lists the master first.
func (g *Group) Members() []*Member { return append([]*Member{g.Master}, g.Replicas...) }

func (g *Group) awaitSync() error {
	return testenv.Await("the replicas to sync", func() bool {
		return !slices.ContainsFunc(g.Replicas, func(r *Member) bool {
			return !r.Says("master_link_status:up", "INFO", "replication") ||
				!g.Master.Says("port="+r.linkPort()+",state=online", "INFO", "replication")
		})
	})
}

func (g *Group) tell(words ...any) error {
	return g.Sentinel.Admin.Do(context.Background(), append([]any{"SENTINEL"}, words...)...).Err()
}

// promote has the sentinel make the first replica the master. No other may be fit for that.
func (g *Group) promote() error {
	if err := testenv.Await("the failover to begin", func() bool { return g.tell("FAILOVER", MasterName) == nil }); err != nil {
		return err
	}
	g.Master, g.Replicas[0] = g.Replicas[0], g.Master
	return testenv.Await("the failover to end", func() bool {
		return g.Sentinel.Says(g.Master.linkPort(), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName) &&
			!g.Sentinel.Says("failover_in_progress", "SENTINEL", "MASTER", MasterName)
	})
}

// FailOver kills the master of a pair, has the sentinel promote the replica, and brings the old master
// back as an empty replica.
func (g *Group) FailOver() error {
	g.Master.Kill()
	if err := g.promote(); err != nil {
		return err
	}
	return g.Heal()
}

// CutOff parts the master from the sentinels and the first replica, which is then promoted. The old
// master lives on, and any other replicas stay with it.
func (g *Group) CutOff() error {
	for _, r := range g.Replicas[1:] {
		r.Link.Set(proxy.Silent)
		// The sentinel must see that the replica is down, or it might promote that one.
		if err := errors.Join(
			r.Admin.Do(context.Background(), "REPLICAOF", "127.0.0.1", g.Master.Number).Err(),
			g.tell("SET", MasterName, "down-after-milliseconds", 1000),
			testenv.Await("the replica to seem down", func() bool { return g.seemsDown(r) }),
		); err != nil {
			return err
		}
	}
	if err := g.awaitSync(); err != nil {
		return err
	}
	g.Master.Link.Set(proxy.Silent)
	return errors.Join(g.promote(), g.tell("SET", MasterName, "down-after-milliseconds", downAfter))
}

func (g *Group) seemsDown(r *Member) bool {
	replicas := redis.NewMapStringStringSliceCmd(context.Background(), "SENTINEL", "REPLICAS", MasterName)
	_ = g.Sentinel.Admin.Process(context.Background(), replicas)
	return slices.ContainsFunc(replicas.Val(), func(known map[string]string) bool {
		return known["port"] == r.linkPort() && strings.Contains(known["flags"], "s_down")
	})
}

// Heal restarts every server but the master as an empty replica of it, and mends their links.
func (g *Group) Heal() error {
	for _, r := range g.Replicas {
		r.Kill()
		r.Link.Reset()
		r.Link.Set(proxy.Fault{})
		if err := r.Start("--replicaof", "127.0.0.1", g.Master.linkPort(), "--replica-announce-port", r.linkPort()); err != nil {
			return err
		}
	}
	return g.awaitSync()
}
