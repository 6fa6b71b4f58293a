package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/sdk/store"
)

// maxProofTime bounds the wait for the replicas, and that for the sentinels or a Cluster's masters.
const maxProofTime = time.Second

// standing is what a server says of itself when it grants or renews a lease.
type standing struct {
	runID string
	// replicas is the most that it has had at once since it became the master, and online is how many it has now.
	replicas, online int
}

func decodeStanding(answer reply) standing {
	return standing{runID: answer.at(1).text(), replicas: int(answer.at(2).number()), online: int(answer.at(3).number())}
}

// proveMaster returns nil if the server that has just granted or renewed the lease was still the master then.
//
// A master that is cut off from the others goes on answering the clients that are left with it, and does
// not learn that a replica has been promoted. The new master waits one maximum lease before it grants.
// That protects only the leases that were last renewed before the promotion, so a renewal counts only
// with one of two proofs that there has been none:
//   - Every replica acknowledges a later write. One that was promoted would not. It must be every one,
//     because some may be cut off along with the master.
//   - A majority of those who decide on a failover still take the server for the master. They are
//     the sentinels, or the masters of a Cluster. This proof does without a dead replica.
func (l *lease) proveMaster(ctx context.Context, client redis.UniversalClient, server standing) error {
	link, patience := l.store.link, min(l.ttl/4, maxProofTime)
	cluster, isCluster := client.(*redis.ClusterClient)
	var err error
	switch {
	case !link.failsOver:
	case link.sentinels != nil:
		// The sentinels go first, because they also know of replicas that no script has seen.
		pollCtx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		poll := link.sentinels.Poll(pollCtx, server.runID)
		if poll.Won() {
			return nil
		}
		server.replicas = max(server.replicas, poll.Replicas, 1)
		if err = l.awaitReplicas(ctx, client, server, patience); err != nil {
			err = fmt.Errorf("%w, and %d of %d sentinels take it for the master%s", err, poll.For, poll.Sentinels, aside(poll.Failure))
		}
	case isCluster && cluster.Options().ClusterSlots == nil:
		if err = l.awaitReplicas(ctx, client, server, patience); err == nil || errors.Is(err, store.ErrNoLease) {
			return err
		}
		pollErr := l.pollMasters(ctx, cluster, patience)
		if pollErr == nil {
			return nil
		}
		cluster.ReloadState(ctx)
		err = fmt.Errorf("%w, and %w", err, pollErr)
	default:
		if err = l.awaitReplicas(ctx, client, server, patience); err != nil {
			err = fmt.Errorf("%w; to do without a dead replica, let the store ask the sentinels with redisstore.NewFailoverClient, "+
				"or delete the field \"replicas\" of the hash %q if it has gone for good", err, l.store.meta[0])
		}
	}
	if err != nil {
		return fmt.Errorf("redis: the server may be an old master that is cut off: %w", err)
	}
	return nil
}

func aside(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf(" (%v)", strings.ReplaceAll(err.Error(), "\n", "; "))
}

// awaitReplicas makes a write for the replicas to acknowledge. WAIT counts only writes of its own connection.
func (l *lease) awaitReplicas(ctx context.Context, client redis.UniversalClient, server standing, patience time.Duration) error {
	if server.replicas == 0 {
		return nil
	}
	if server.online < server.replicas {
		return fmt.Errorf("%d of its %d replicas are attached", server.online, server.replicas)
	}
	var wait *redis.Cmd
	if err := l.actOnMaster(ctx, client, "witness", func(pipe redis.Pipeliner) {
		wait = pipe.Do(ctx, "wait", server.replicas, millis(patience))
	}); err != nil {
		return err
	}
	if acknowledged := (reply{wait.Val()}).number(); acknowledged < int64(server.replicas) {
		return fmt.Errorf("%d of its %d replicas answer", acknowledged, server.replicas)
	}
	return nil
}

// actOnMaster runs an action of the lease's script, and then more commands on the same connection. So
// those reach a server that has the lease. It borrows from the pool that has just carried the renewal:
// pipelines have a pool of their own, and a failover client can open no connection while its sentinels are down.
func (l *lease) actOnMaster(ctx context.Context, client redis.UniversalClient, action string, more func(redis.Pipeliner)) error {
	s := l.store
	master, err := s.master(ctx, client)
	if err != nil {
		return err
	}
	conn := master.Conn()
	defer conn.Close()
	pipe := conn.Pipeline()
	leaseScript.EvalSha(ctx, pipe, s.meta, action, l.name, s.channels)
	more(pipe)
	_, err = pipe.Exec(ctx)
	return s.wrapErrorOf(client, err)
}
