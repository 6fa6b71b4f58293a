package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/sdk"
)

var cutoffs = flag.Int("cutoffs", 10, "how many holders to cut off, of Coco and of concurrency.Mutex each")

// locker waits for a lock. The channel that it returns is closed when the holder is told of a loss.
type locker func(t *testing.T, etcd *clientv3.Client, name string) (told <-chan struct{})

func lockWithCoco(t *testing.T, etcd *clientv3.Client, name string) <-chan struct{} {
	return take(t, newClient(t, etcd, sdk.WithLease(lease)).Lock(name)).Context().Done()
}

func lockWithMutex(t *testing.T, etcd *clientv3.Client, name string) <-chan struct{} {
	session, err := concurrency.NewSession(etcd, concurrency.WithTTL(int(lease.Seconds())))
	testenv.Check(t, err)
	t.Cleanup(session.Orphan)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	testenv.Check(t, concurrency.NewMutex(session, name).Lock(ctx))
	return session.Done()
}

// warnings cuts off holders at random moments, and returns how long before its successor entered
// each was told.
func warnings(t *testing.T, server string, lock locker) []time.Duration {
	const atOnce = 20
	random, warned := rand.New(rand.NewPCG(*seed, 0)), make([]time.Duration, *cutoffs)
	var trials sync.WaitGroup
	for i := range warned {
		after := time.Duration(random.Int64N(int64(lease)))
		trials.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				link := proxy.Start(t, server)
				defer link.Set(proxy.Fault{})
				told, toldAt := lock(t, connect(t, link.Address), t.Name()), make(chan time.Time, 1)
				go func() {
					<-told
					toldAt <- time.Now()
				}()
				time.AfterFunc(after, func() { link.Set(proxy.Silent) })
				lock(t, connect(t, server), t.Name())
				entered := time.Now()
				warned[i] = entered.Sub(<-toldAt)
			})
		})
		if i%atOnce == atOnce-1 {
			trials.Wait()
		}
	}
	trials.Wait()
	slices.Sort(warned)
	return warned
}

func TestACutOffHolderIsToldFirst(t *testing.T) {
	t.Parallel()
	server := startEtcd(t, 1).Endpoints()[0]
	for name, lock := range map[string]locker{"Coco": lockWithCoco, "concurrency.Mutex": lockWithMutex} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			warned := warnings(t, server, lock)
			late, _ := slices.BinarySearch(warned, 0)
			t.Logf("told late %d times in %d; the least warning was %v", late, len(warned), warned[0].Round(time.Millisecond))
			if late > 0 && name == "Coco" {
				t.Fail()
			}
		})
	}
}
