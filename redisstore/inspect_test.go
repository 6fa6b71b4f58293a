package redisstore_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/sdk/store"
)

func firstPicture(t *testing.T, s store.Inspector) (first store.Update) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := s.Inspect(ctx, func(u store.Update) {
		if u.Reset {
			first = u
			cancel()
		}
	})
	if !first.Reset {
		t.Fatal(err)
	}
	return first
}

func TestHealth(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	troubles := func() string {
		findings, err := eagerStore(t, server.Admin).Health(t.Context())
		check(t, err)
		found := map[string]store.Severity{}
		for _, f := range findings {
			if f.Severity != store.Healthy && f.Remedy != "" {
				found[f.Check] = f.Severity
			}
		}
		return fmt.Sprint(found)
	}
	if got, want := troubles(), fmt.Sprint(map[string]store.Severity{"restart": store.Warning}); got != want {
		t.Errorf("on a new server: got %s, want %s", got, want)
	}
	check(t, server.Admin.Do(t.Context(), "CONFIG", "SET", "maxmemory", "1", "maxmemory-policy", "allkeys-lru").Err())
	if got, want := troubles(), fmt.Sprint(map[string]store.Severity{"restart": store.Warning, "eviction": store.Failure, "memory": store.Failure}); got != want {
		t.Errorf("on a full cache: got %s, want %s", got, want)
	}
}
