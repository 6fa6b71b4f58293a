package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// pollMasters asks a Cluster's masters about the node that has the lease. It returns as soon as a majority is for it.
func (l *lease) pollMasters(ctx context.Context, cluster *redis.ClusterClient, patience time.Duration) error {
	var slot *redis.IntCmd
	var nodes *redis.StringCmd
	if err := l.actOnMaster(ctx, cluster, "check", func(pipe redis.Pipeliner) {
		slot, nodes = pipe.ClusterKeySlot(ctx, l.store.meta[0]), pipe.ClusterNodes(ctx)
	}); err != nil {
		return err
	}
	own := parseClusterView(nodes.Val(), slot.Val())

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var mu sync.Mutex
	voters := map[string]bool{}
	go func() {
		defer cancel()
		_ = cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			view := parseClusterView(node.ClusterNodes(ctx).Val(), slot.Val())
			mu.Lock()
			defer mu.Unlock()
			if own.self != "" && view.soundOwner == own.self && slices.Contains(own.masters, view.self) {
				voters[view.self] = true
			}
			if len(voters) > len(own.masters)/2 {
				cancel()
			}
			return nil
		})
	}()
	<-ctx.Done()
	mu.Lock()
	defer mu.Unlock()
	if len(voters) <= len(own.masters)/2 {
		return fmt.Errorf("%d of the Cluster's %d masters take it for the slot's master", len(voters), len(own.masters))
	}
	return nil
}

// clusterView is one node's answer to CLUSTER NODES. Nodes go by their ids.
type clusterView struct {
	self string
	// masters are those that have slots, and so a vote.
	masters []string
	// soundOwner has the slot, unless it is suspected of having failed.
	soundOwner string
}

func parseClusterView(nodes string, slot int64) (view clusterView) {
	const flagsField, firstSlotField = 2, 8
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) <= firstSlotField {
			continue
		}
		id, flags := fields[0], fields[flagsField]
		if view.masters = append(view.masters, id); strings.Contains(flags, "myself") {
			view.self = id
		}
		for _, span := range fields[firstSlotField:] {
			from, to, _ := strings.Cut(span, "-")
			first, err := strconv.ParseInt(from, 10, 64) // A slot on the move is listed again, in brackets.
			last := max(first, reply{to}.number())
			if err == nil && first <= slot && slot <= last && (flags == "master" || flags == "myself,master") {
				view.soundOwner = id
			}
		}
	}
	return view
}
