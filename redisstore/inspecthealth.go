package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coco/coco/sdk/store"
)

const nearlyFullPercent = 80

var oldestVersion = []int{6, 2, 7}

// serverInfo is the fields of INFO.
type serverInfo map[string]string

func (i serverInfo) number(field string) int64 { return reply{i[field]}.number() }

// Health implements [store.Inspector]. It examines the server that has the store's keys.
func (s *Store) Health(ctx context.Context) ([]store.Finding, error) {
	answer, err := s.read(ctx, command{"INFO"}, command{"TIME"}, command{"HMGET", s.root + metaKey, "since", "longest"})
	if err != nil {
		return nil, err
	}
	info := serverInfo{}
	for line := range strings.Lines(answer.at(0).text()) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[field] = value
	}
	now := answer.at(1).clock()
	// No script may have met this server yet.
	since := now.Add(-time.Duration(info.number("uptime_in_seconds")) * time.Second)
	if recorded := time.UnixMilli(answer.at(2).at(0).number()); recorded.After(since) {
		since = recorded
	}
	longest := max(s.maxLease, time.Duration(answer.at(2).at(1).number())*time.Millisecond)
	return []store.Finding{
		info.checkVersion(), info.checkRole(), info.checkEviction(), info.checkMemory(), checkRestart(now.Sub(since), longest),
	}, nil
}

func (i serverInfo) checkVersion() store.Finding {
	f := store.Finding{Check: "version", Summary: "Redis " + i["redis_version"]}
	version := make([]int, 3)
	if _, err := fmt.Sscanf(i["redis_version"], "%d.%d.%d", &version[0], &version[1], &version[2]); err == nil && slices.Compare(version, oldestVersion) < 0 {
		f.Severity, f.Remedy = store.Failure, "upgrade to Redis 6.2.7 or newer"
	}
	return f
}

func (i serverInfo) checkRole() store.Finding {
	if i["role"] != "master" {
		return store.Finding{
			Check: "role", Severity: store.Failure, Summary: "this server is a replica: nobody can acquire through it",
			Remedy: "connect to the master, or through Sentinel",
		}
	}
	return store.Finding{Check: "role", Summary: "a master; replicas attached: " + i["connected_slaves"]}
}

func (i serverInfo) checkEviction() store.Finding {
	f := store.Finding{Check: "eviction", Summary: "maxmemory-policy is " + i["maxmemory_policy"]}
	if i["maxmemory_policy"] != "noeviction" {
		f.Severity, f.Summary, f.Remedy = store.Failure, f.Summary+": nobody can acquire", "set maxmemory-policy to noeviction"
	}
	return f
}

func (i serverInfo) checkMemory() store.Finding {
	f := store.Finding{Check: "memory", Summary: "Redis uses " + i["used_memory_human"] + ", with no limit"}
	if limit := i.number("maxmemory"); limit > 0 {
		percent := 100 * i.number("used_memory") / limit
		f.Summary = fmt.Sprintf("Redis uses %d%% of its maxmemory of %s", percent, i["maxmemory_human"])
		if percent >= nearlyFullPercent {
			f.Severity, f.Remedy = store.Warning, "free some memory or raise maxmemory: a full server grants nothing"
		}
		if percent >= 100 {
			f.Severity = store.Failure
		}
	}
	return f
}

func checkRestart(age, maxLease time.Duration) store.Finding {
	if age >= maxLease {
		return store.Finding{Check: "restart", Summary: "the server has not restarted or failed over lately"}
	}
	return store.Finding{
		Check: "restart", Severity: store.Warning,
		Summary: fmt.Sprintf("Redis restarted, failed over or first saw this prefix %v ago", age.Round(time.Second)),
		Remedy:  "wait: nothing is granted for one maximum lease, until earlier holders must have been told",
	}
}
