package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// clusterSlots is the number of hash slots in every Cluster.
const clusterSlots = 16384

// pollMasters returns nil as soon as a majority of the Cluster's masters say that the node which has
// the lease is the master of the store's slot.
func (l *lease) pollMasters(ctx context.Context, cluster *redis.ClusterClient, timeout time.Duration) error {
	var slot *redis.IntCmd
	var nodes *redis.StringCmd
	if err := l.actOnMaster(ctx, cluster, "check", func(pipe redis.Pipeliner) {
		slot, nodes = pipe.ClusterKeySlot(ctx, l.store.meta[0]), pipe.ClusterNodes(ctx)
	}); err != nil {
		return err
	}
	own := parseClusterView(nodes.Val(), slot.Val())

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	masters := knownMasters(ctx, cluster, len(own.masters))
	views, votes := make(chan clusterView, len(masters)), map[string]bool{}
	for master := range masters {
		go func() { views <- parseClusterView(master.ClusterNodes(ctx).Val(), slot.Val()) }()
	}
	for range masters {
		select {
		case view := <-views:
			if own.self != "" && view.healthyOwner == own.self && slices.Contains(own.masters, view.self) {
				votes[view.self] = true
			}
		case <-ctx.Done():
		}
		if len(votes) > len(own.masters)/2 {
			return nil
		}
	}
	return fmt.Errorf("%d of the Cluster's %d masters take it for the slot's master", len(votes), len(own.masters))
}

// knownMasters finds up to count masters with no request, by asking the client where it would send
// one key after another. The client's ForEachMaster would first read the topology from a random
// node. All its callers share that read, so one silent replica would hold up every poll.
func knownMasters(ctx context.Context, cluster *redis.ClusterClient, count int) map[*redis.Client]bool {
	masters := map[*redis.Client]bool{}
	for key := 0; key < clusterSlots && len(masters) < count; key++ {
		if master, err := cluster.MasterForKey(ctx, strconv.Itoa(key)); err == nil {
			masters[master] = true
		}
	}
	return masters
}

// clusterView is one node's answer to CLUSTER NODES. Each string is a node's id.
type clusterView struct {
	// self is the node that answered, if it has slots.
	self string
	// masters are the nodes that have slots, and so have a vote in a failover.
	masters []string
	// healthyOwner is the node that has the store's slot. It is empty if that node is suspected of having failed.
	healthyOwner string
}

func parseClusterView(nodes string, slot int64) (view clusterView) {
	const flagsField, firstSlotField = 2, 8
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) <= firstSlotField {
			continue
		}
		// The flag nofailover only shows a setting for replicas. Any flag but master and myself is otherwise a doubt.
		id, flags := fields[0], strings.TrimSuffix(fields[flagsField], ",nofailover")
		if view.masters = append(view.masters, id); strings.Contains(flags, "myself") {
			view.self = id
		}
		for _, span := range fields[firstSlotField:] {
			from, to, _ := strings.Cut(span, "-")
			first, err := strconv.ParseInt(from, 10, 64) // This skips a slot that is being moved, which is listed again in brackets.
			last := max(first, reply{to}.number())
			if err == nil && first <= slot && slot <= last && (flags == "master" || flags == "myself,master") {
				view.healthyOwner = id
			}
		}
	}
	return view
}
