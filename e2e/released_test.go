package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/coco/coco/e2e/internal/history"
	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/secureetcd"
)

// releasedCommit is the version that runs beside this one while a service is being upgraded.
const releasedCommit = "869a9dd095d597a0ebf9981928c003e677052e31"

// library is the directories that a program which uses Coco on etcd and Redis is built from.
var library = []string{"sdk", "etcdstore", "redisstore"}

// releasedPod is today's pod, built on the released library. A build tag leaves out what that lacks.
func releasedPod(t *testing.T) string {
	return editedPod(t, "pod-released", releasedFiles(t, library...), "-tags", "released")
}

// releasedFiles returns the contents of the files that the release has in dirs, and nil for those that it lacks.
func releasedFiles(t *testing.T, dirs ...string) map[string][]byte {
	files := map[string][]byte{}
	for _, dir := range dirs {
		testenv.Check(t, fs.WalkDir(os.DirFS(repository), dir, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[file] = nil
			}
			return err
		}))
	}
	git := exec.Command("git", append([]string{"-C", repository, "archive", releasedCommit}, dirs...)...)
	var said strings.Builder
	git.Stderr = &said
	archive, err := git.Output()
	if err != nil {
		t.Fatalf("this test builds commit %s, so it needs git and the repository's history; "+
			"in a shallow clone, run `git fetch --unshallow`: %v: %s", releasedCommit, err, &said)
	}
	for entries := tar.NewReader(bytes.NewReader(archive)); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Check(t, err)
		if entry.Typeflag == tar.TypeReg {
			files[entry.Name], err = io.ReadAll(entries)
			testenv.Check(t, err)
		}
	}
}

// The released memstore stands for a store that someone else wrote against the released sdk/store. Its own
// tests run today's conformance suite, with and without notifications.
func TestAStoreWrittenForTheReleaseStillConforms(t *testing.T) {
	t.Parallel()
	test := exec.Command("go", "test", "-vet=off", "-count=1", "-timeout=2m", "-v", "-run=^TestConformance",
		"-overlay", overlay(t, releasedFiles(t, "memstore")), "./memstore")
	test.Dir = repository
	said, err := test.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	// Schedules need an interface that the release lacks, so their absence shows that it was the release that ran.
	for cases, want := range map[string]bool{"Group": true, "Partitions": true, "Schedule": false} {
		for _, suite := range []string{"TestConformance", "TestConformanceWithoutNotifications"} {
			if passed := bytes.Contains(said, []byte("--- PASS: "+suite+"/SDK/"+cases+"/")); passed != want {
				t.Errorf("%s ran the cases of %s: %v, want %v", suite, cases, passed, want)
			}
		}
	}
}

// The history's checkers show that the two versions exclude each other, and that each takes in the
// other's latches and runs. The test itself sees to it that they have had the occasion.
func TestTheReleasedVersionRunsBesideThisOne(t *testing.T) {
	t.Parallel()
	for name, elections := range map[string][]string{
		"etcd":     {"leadership handed over", "leader killed"},
		"sentinel": {"failover to a replica that lags"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The shards' keeper is of this version, and so spreads its claims over etcd leases.
			current, released := program(t, "pod", "e2e/internal/pod"), releasedPod(t)
			programs := [podCount]string{history.ShardStandby: released, history.ShardKeeper: current, released, current}
			// They are fewer than elsewhere: the release opens its watches in turn, and falls behind for good with too many.
			const shards = 80
			h := startHarness(t, deployments[name](t), programs, shards)
			isReleased := func(name string) bool {
				return slices.ContainsFunc(h.pods, func(p *pod) bool { return p.name == name && p.program == released })
			}

			faults := slices.DeleteFunc(slices.Clone(h.faults), func(f fault) bool { return !slices.Contains(elections, f.name) })
			if len(faults) != len(elections) {
				t.Fatalf("the deployment lacks one of the faults %q", elections)
			}
			h.inflict(faults, 1, func() bool { return false })
			h.awaitMeetings(isReleased)
			if name == "etcd" {
				h.awaitSharedBatches(isReleased)
			}
			h.verify()
		})
	}
}

// awaitSharedBatches waits until the released version has counted and read a latch that has had a batch of parts.
func (h *harness) awaitSharedBatches(isReleased func(pod string) bool) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: h.servers, Username: secureetcd.Writer, Password: secureetcd.Password, Logger: zap.NewNop(),
	})
	testenv.Check(h.t, err)
	defer client.Close()
	const folder = etcdstore.DefaultPrefix + "@/latch/"
	// batchedBy has the time by which each latch was seen to have had a batch.
	since, batchedBy := history.Now(), map[string]history.Time{}
	releasedDid := func(kind history.Kind) bool {
		return slices.ContainsFunc(h.record.Since(since).Of(kind), func(e history.Event) bool {
			at, batched := batchedBy[e.Name]
			return batched && e.Start > at && e.End != 0 && isReleased(e.Pod)
		})
	}
	if !within(patience, func() bool {
		latches, _ := client.Get(h.t.Context(), folder, clientv3.WithPrefix()) // The next round makes up for a failure.
		for _, kv := range (*pb.RangeResponse)(latches).GetKvs() {
			name, _ := url.PathUnescape(strings.TrimPrefix(string(kv.Key), folder))
			if _, known := batchedBy[name]; !known && bytes.Contains(kv.Value, []byte(`"total"`)) {
				batchedBy[name] = history.Now()
			}
		}
		return releasedDid(history.CountDown) && releasedDid(history.Count)
	}) {
		h.t.Errorf("the released version never used one of the %d latches that had batches", len(batchedBy))
	}
}

// meeting is a moment at which one version depends on what the other wrote.
type meeting struct {
	// job is the stem of the name of what they share.
	job            string
	releasedSecond bool
}

// awaitMeetings waits until each version has, from now on, followed the other in every job.
func (h *harness) awaitMeetings(isReleased func(pod string) bool) {
	since := history.Now()
	var missing []meeting
	if !within(patience, func() bool {
		time.Sleep(200 * time.Millisecond)
		met := meetings(h.record.Since(since), isReleased)
		missing = nil
		for _, job := range []string{"a", "permits", "rw", "leader", "shard", "run", "latch"} {
			for _, m := range []meeting{{job, false}, {job, true}} {
				if !met[m] {
					missing = append(missing, m)
				}
			}
		}
		return missing == nil
	}) {
		h.t.Errorf("the versions never met in: %+v", missing)
	}
}

// meetings finds each hold that follows the other version's, each call of Once that follows the other
// version's run, and each reading of a latch that follows the other version's count-down.
func meetings(events history.History, isReleased func(pod string) bool) map[meeting]bool {
	met, written := map[meeting]bool{}, map[string]history.Event{}
	for _, e := range events {
		reads := e.Kind == history.Hold || e.Kind == history.OnceCall || e.Kind == history.Count
		if last, ok := written[e.Name]; ok && reads && last.End < e.Start && isReleased(last.Pod) != isReleased(e.Pod) {
			met[meeting{jobOf(e), isReleased(e.Pod)}] = true
		}
		if e.End != 0 && (e.Kind == history.Hold || e.Kind == history.OnceRun || e.Kind == history.CountDown && e.Outcome == history.Done) {
			written[e.Name] = e
		}
	}
	return met
}
