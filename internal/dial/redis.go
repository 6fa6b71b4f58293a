package dial

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/sentinel"
)

// Redis returns a client that has had an answer within the time-out, or says why not. It finds
// out for itself whether the address is a Cluster's.
func Redis(ctx context.Context, options redis.UniversalOptions, timeout time.Duration) (redis.UniversalClient, error) {
	if len(options.Addrs) > 1 && options.MasterName == "" && options.DB != 0 {
		return nil, errors.New("several addresses are a Cluster's, which has only database 0")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The store tries again by itself, and the client's own retries would hide the cause behind a time-out.
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
	var client redis.UniversalClient
	if options.MasterName != "" {
		// A store on this client can ask the sentinels, and so goes on while a replica is down.
		client = sentinel.NewClient(options.Failover())
	} else {
		client = redis.NewUniversalClient(&options)
	}
	info, err := client.InfoMap(ctx, "cluster").Result()
	if _, isCluster := client.(*redis.ClusterClient); err == nil && (isCluster || info["Cluster"]["cluster_enabled"] != "1") {
		return client, nil
	}
	_ = client.Close()
	if err != nil {
		return nil, err
	}
	return redis.NewClusterClient(options.Cluster()), nil
}
