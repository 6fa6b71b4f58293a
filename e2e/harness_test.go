package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/process"
	"github.com/coco/coco/internal/testenv/proxy"
	"github.com/coco/coco/sdk/store"
)

const (
	lease    = history.Lease
	podCount = 4
	// shardCount is how many locks one pod holds and another waits on. Under a role, that many claims
	// lie on several etcd leases.
	shardCount = 200
)

// healthyLink has a round trip of 4 ms, as between the zones of a region.
var healthyLink = proxy.Fault{Delay: 2 * time.Millisecond}

// deployment is a store's servers, as the harness needs them.
type deployment struct {
	// kind and args go to the pods.
	kind    string
	args    []string
	servers []string
	store   interface {
		store.Store
		store.Inspector
	}
	faults []fault
	// revoke and remove act behind Coco's back.
	revoke func(context.Context, store.LeaseID) error
	remove func(context.Context, store.Claim) error
}

// harness runs pods against a deployment, and records what they do.
type harness struct {
	*deployment
	t       *testing.T
	shards  int
	record  history.Recorder
	pods    []*pod
	started int
	// removing keeps faults that need an answer from the servers apart from those that stop them.
	removing sync.Mutex
}

// pod is a place for one process at a time, with a link of its own to each server.
type pod struct {
	*process.Process
	index   int
	program string
	name    string
	links   []*proxy.Proxy
	// heard is closed when the process's events have all been recorded.
	heard chan struct{}
}

func newHarness(t *testing.T, d *deployment, program string) *harness {
	return startHarness(t, d, everyPod(program), shardCount)
}

func everyPod(program string) [podCount]string {
	return [podCount]string(slices.Repeat([]string{program}, podCount))
}

func startHarness(t *testing.T, d *deployment, programs [podCount]string, shards int) *harness {
	h := &harness{deployment: d, t: t, shards: shards}
	for i, program := range programs {
		p := &pod{index: i, program: program}
		p.links, _ = linksTo(t, d.servers)
		setLinks(p.links, healthyLink)
		testenv.Check(t, h.start(p))
		t.Cleanup(p.kill)
		h.pods = append(h.pods, p)
	}
	if stuck := h.stuckJobs(patience); stuck != nil {
		t.Fatalf("with no fault yet, these make no progress: %s", stuck)
	}
	return h
}

func (h *harness) start(p *pod) (err error) {
	h.started++
	p.name = fmt.Sprintf("pod-%d.%d", p.index, h.started)
	var links []string
	for i, link := range p.links {
		links = append(links, h.servers[i]+"="+link.Address)
	}
	cmd := exec.Command(p.program, append([]string{
		"-name", p.name, "-index", fmt.Sprint(p.index), "-pods", fmt.Sprint(podCount), "-lease", lease.String(),
		"-seed", fmt.Sprint(*seed<<20 + uint64(h.started)), "-store", h.kind, "-links", strings.Join(links, ","),
		"-shards", fmt.Sprint(h.shards), "-partitions", fmt.Sprint(partitionCount(h.started)),
	}, h.args...)...)
	events, output := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.Env = output, os.Stderr, append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	started, err := process.Start(cmd)
	if err != nil {
		return err
	}
	heard := make(chan struct{})
	p.Process, p.heard = started, heard
	go func() {
		<-started.Ended()
		_ = output.Close()
	}()
	go func() {
		defer close(heard)
		for lines := json.NewDecoder(events); ; {
			var e history.Event
			if lines.Decode(&e) != nil {
				return
			}
			h.record.Add(e)
		}
	}()
	return nil
}

func (p *pod) kill() {
	p.Kill()
	<-p.heard
}

func linksTo(t *testing.T, servers []string) (links []*proxy.Proxy, addresses []string) {
	for _, server := range servers {
		link := proxy.Start(t, server)
		links, addresses = append(links, link), append(addresses, link.Address)
	}
	return links, addresses
}

func setLinks(links []*proxy.Proxy, f proxy.Fault) {
	for _, link := range links {
		link.Set(f)
	}
}

// stuckJobs waits for every pod to succeed anew at every job, and returns those that did not.
func (h *harness) stuckJobs(limit time.Duration) (stuck []string) {
	since := history.Now()
	within(limit, func() bool {
		time.Sleep(200 * time.Millisecond)
		done := map[string]bool{}
		for _, e := range h.record.Since(since) {
			if e.Kind == history.Hold || e.Outcome == history.Done {
				done[e.Pod+" "+jobOf(e)], done[e.Pod+" "+e.Name] = true, true
			}
		}
		stuck = nil
		for _, p := range h.pods {
			for _, job := range h.jobsOf(p) {
				if !done[p.name+" "+job] {
					stuck = append(stuck, p.name+" "+job)
				}
			}
		}
		return stuck == nil
	})
	return stuck
}

// jobsOf counts each shard as a job, so that one waiter left behind among hundreds shows.
func (h *harness) jobsOf(p *pod) []string {
	jobs := []string{"own", "a", "b", "several", "permits", "rw", "leader", "register", "run", "latch"}
	if p.index == history.ShardKeeper || p.index == history.ShardStandby {
		for i := range h.shards {
			jobs = append(jobs, history.ShardName(i))
		}
	}
	return jobs
}

// jobOf is the event's name without the number that some names end in.
func jobOf(e history.Event) string {
	job, _, _ := strings.Cut(e.Name, "-")
	return job
}

// strandedClaims drains the pods, whose leases live on, and returns the claims that outlast limit.
func (h *harness) strandedClaims(limit time.Duration) (stranded []store.Claim) {
	since := history.Now()
	for _, p := range h.pods {
		p.Tell("drain")
	}
	testenv.Eventually(h.t, "the pods to drain", func() bool { return len(h.record.Since(since).Of(history.Drained)) == podCount })
	var err error
	within(limit, func() bool {
		stranded, err = h.claims()
		return err == nil && len(stranded) == 0
	})
	testenv.Check(h.t, err)
	return stranded
}

func (h *harness) claims() (claims []store.Claim, err error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 10*time.Second)
	defer cancel()
	read := false
	err = h.store.Inspect(ctx, func(u store.Update) {
		if !read {
			claims, read = slices.Clone(u.Claims.Put), true
			cancel()
		}
	})
	if read {
		return claims, nil
	}
	return nil, err
}

// verify checks that the healed system recovers, and that its history kept every guarantee.
func (h *harness) verify() history.History {
	t := h.t
	var settling sync.WaitGroup
	settling.Go(h.awaitFleet)
	if stuck := h.stuckJobs(patience); stuck != nil {
		t.Errorf("after healing, these make no progress: %s", stuck)
	}
	settling.Wait()
	if stranded := h.strandedClaims(patience); len(stranded) > 0 {
		t.Errorf("stranded claims: %+v", stranded)
	}
	for _, p := range h.pods {
		p.Tell("exit")
		if err := p.Wait(); err != nil {
			t.Errorf("%s: %v", p.name, err)
		}
		<-p.heard
	}
	all := h.record.Since(0)
	violations := all.Check()
	for _, v := range violations[:min(len(violations), 5)] {
		t.Error(v.Report(all))
	}
	lost := 0
	for _, e := range all.Of(history.Hold) {
		if e.Loss != "" {
			lost++
		}
	}
	t.Logf("seed %d: %d faults, %d acquisitions, %d lost holds, %d runs of ticks, %d violations",
		*seed, len(all.Of(history.Fault)), acquisitions(all), lost, len(all.Of(history.Tick)), len(violations))
	if t.Failed() {
		file, err := os.CreateTemp("", "coco-history-*.txt")
		testenv.Check(t, err)
		_, err = file.WriteString(all.String())
		testenv.Check(t, err)
		testenv.Check(t, file.Close())
		t.Logf("the whole history is in %s; repeat the faults with -seed %d", file.Name(), *seed)
	}
	return all
}

func acquisitions(h history.History) int {
	return len(h.Of(history.Hold, history.Swap, history.OnceCall))
}
