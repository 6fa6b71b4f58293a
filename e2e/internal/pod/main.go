// Pod is one client process of the fault harness. It uses every primitive in a loop, and writes a
// history.Event for each line of its output. Each line of its input is an order:
//
//	drop, late, twice   mistreat some writes in this way, from now on
//	stall               answer one more renewal, slowly, and no more
//	behave              end all of those
//	deploy              change to the usual count of partitions
//	stats               report goroutines and memory
//	drain               finish every call and hold, and keep the client alive
//	exit                close the client and exit
//
// With the build tag "released", it uses only what the released version of Coco has.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"log"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/sdk"
)

// noticeablePause is well under the margin of the harness's lease.
const noticeablePause = 150 * time.Millisecond

type pod struct {
	name        string
	index, pods int
	shards      int
	// partitions is the pod's count until deploying ends.
	partitions int
	deploying  context.Context
	seed       uint64
	coco       *sdk.Client
	backend    backend
	// working ends when the pod is to drain.
	working context.Context
	lastID  atomic.Int64

	mu  sync.Mutex
	out *json.Encoder
}

func main() {
	p := &pod{out: json.NewEncoder(os.Stdout)}
	flag.StringVar(&p.name, "name", "", "a name that no other process of the run has")
	flag.IntVar(&p.index, "index", 0, "this pod's place among the pods")
	flag.IntVar(&p.pods, "pods", 1, "how many pods there are")
	flag.IntVar(&p.shards, "shards", 0, "how many shards there are")
	flag.IntVar(&p.partitions, "partitions", history.PartitionCount, "the count of partitions to begin with")
	flag.Uint64Var(&p.seed, "seed", 0, "the seed of this pod's choices")
	lease := flag.Duration("lease", 0, "the client's lease")
	kind := flag.String("store", "", "the kind of store")
	links := flag.String("links", "", "each server's address and its proxy's, as server=proxy,...")
	flag.Parse()

	mischief := newMischief(p, *lease)
	var err error
	if p.backend, err = backends[*kind](strings.Split(*links, ","), flag.Args(), mischief); err != nil {
		log.Fatal(err)
	}
	p.coco, err = sdk.New(p.withSchedules(p.backend.store), sdk.WithOwner(p.name), sdk.WithLease(*lease), sdk.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	go p.reportPauses()
	p.obey(mischief)
	if err := p.coco.Close(); err != nil {
		log.Fatal(err)
	}
}

func (p *pod) obey(m *mischief) {
	var stop, deployed context.CancelFunc
	p.working, stop = context.WithCancel(context.Background())
	defer stop()
	p.deploying, deployed = context.WithCancel(p.working)
	defer deployed()
	workers := p.startWork()
	for input := bufio.NewScanner(os.Stdin); input.Scan() && input.Text() != "exit"; {
		switch order := input.Text(); order {
		case "stats":
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			p.finish(history.Event{Kind: history.Stats, Start: history.Now(), Seen: int64(runtime.NumGoroutine()), Value: int64(memory.HeapAlloc)})
		case "deploy":
			deployed()
		case "drain":
			stop()
			workers.Wait()
			p.finish(history.Event{Kind: history.Drained, Start: history.Now()})
		default:
			m.order.Store(&order)
		}
	}
}

func (p *pod) reportPauses() {
	for before := history.Now(); ; {
		time.Sleep(20 * time.Millisecond)
		now := history.Now()
		if time.Duration(now-before) > noticeablePause {
			p.report(history.Event{Kind: history.Pause, Start: before, End: now})
		}
		before = now
	}
}

// begin reports an event before it can take effect, as the pod may be killed at any time.
func (p *pod) begin(e history.Event) history.Event {
	e.ID = p.lastID.Add(1)
	p.report(e)
	return e
}

func (p *pod) finish(e history.Event) {
	e.End = history.Now()
	p.report(e)
}

func (p *pod) report(e history.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.Pod = p.name
	if err := p.out.Encode(e); err != nil {
		panic(err)
	}
}
