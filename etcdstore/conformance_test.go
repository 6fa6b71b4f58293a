package etcdstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

// conformanceClient connects to the etcd that COCO_TEST_ETCD_ENDPOINTS lists, or else to an embedded one.
func conformanceClient(t *testing.T) *clientv3.Client {
	t.Helper()
	endpoints := os.Getenv("COCO_TEST_ETCD_ENDPOINTS")
	if endpoints == "" {
		return etcdtest.Start(t).Client
	}
	client, err := embedded.Connect(strings.Split(endpoints, ",")...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func opener(client *clientv3.Client, root string) func(*testing.T, string) store.Store {
	return func(t *testing.T, namespace string) store.Store {
		s, err := etcdstore.New(client, etcdstore.WithPrefix(root+namespace))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func TestConformance(t *testing.T) {
	client := conformanceClient(t)
	root := "/coco-test/" + rand.Text() + "/"
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
		defer cancel()
		if _, err := client.Delete(ctx, root, clientv3.WithPrefix()); err != nil {
			t.Errorf("removing %s: %v", root, err)
		}
	})
	t.Cleanup(func() { awaitNoGoroutines(t) })
	open := opener(client, root)
	t.Run("notifying", func(t *testing.T) {
		t.Parallel()
		storetest.Run(t, storetest.Config{Open: open})
	})
	t.Run("polled", func(t *testing.T) {
		t.Parallel()
		storetest.Run(t, storetest.Config{Open: func(t *testing.T, namespace string) store.Store {
			return storetest.WithoutNotifications(open(t, namespace))
		}})
	})
}

// This is the test that docs/testing.md shows.
func TestTwoPodsExcludeEachOther(t *testing.T) {
	server := etcdtest.Start(t)
	newPod := func() *sdk.Client {
		st, err := etcdstore.New(server.NewClient(t))
		if err != nil {
			t.Fatal(err)
		}
		coco, err := sdk.New(st)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = coco.Close() })
		return coco
	}
	podA, podB := newPod(), newPod()

	err := podA.Lock("export").Do(t.Context(), func(ctx context.Context) error {
		_, err := podB.Lock("export").TryAcquire(ctx, 0)
		return err
	})
	if !errors.Is(err, sdk.ErrTimeout) {
		t.Errorf("got %v, want a time-out", err)
	}
}
