package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/process"
	"github.com/coco/coco/sdk"
)

const (
	// counterVariable makes the test program a counter: it has an endpoint, an owner and a file.
	counterVariable = "COCO_TEST_COUNTER"
	additions       = 50
)

// countIfCounter adds to the number in a file, which nothing but a lock protects. Then, until an
// empty one, each line of its input names a lock to take and keep, under those that it has.
func countIfCounter() {
	args := strings.Split(os.Getenv(counterVariable), "\n")
	if len(args) != 3 {
		return
	}
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	client, err := embedded.Connect(args[0])
	must(err)
	st, err := etcdstore.New(client)
	must(err)
	coco, err := sdk.New(st, sdk.WithOwner(args[1]), sdk.WithLease(lease), sdk.WithWait(sdk.Forever))
	must(err)
	for range additions {
		must(coco.Lock("counter").Do(context.Background(), func(context.Context) error {
			text, err := os.ReadFile(args[2])
			must(err)
			n, err := strconv.Atoi(string(text))
			must(err)
			time.Sleep(time.Millisecond)
			return os.WriteFile(args[2], []byte(strconv.Itoa(n+1)), 0o600)
		}))
	}
	fmt.Println("counted")
	for input, ctx := bufio.NewScanner(os.Stdin), context.Background(); input.Scan() && input.Text() != ""; {
		hold, err := coco.Lock(input.Text()).Acquire(ctx)
		must(err)
		ctx = hold.Context()
		fmt.Println("holding")
	}
	must(coco.Close())
	os.Exit(0)
}

type counter struct {
	*process.Process
	output *os.File
	said   *bufio.Scanner
}

func startCounter(t *testing.T, endpoint, owner, file string) counter {
	self, err := os.Executable()
	testenv.Check(t, err)
	output, input, err := os.Pipe()
	testenv.Check(t, err)
	defer input.Close()
	cmd := exec.Command(self)
	cmd.Stdout, cmd.Stderr = input, os.Stderr
	cmd.Env = append(os.Environ(), counterVariable+"="+endpoint+"\n"+owner+"\n"+file)
	p, err := process.Start(cmd)
	testenv.Check(t, err)
	t.Cleanup(func() { p.Kill(); _ = output.Close() })
	return counter{p, output, bufio.NewScanner(output)}
}

func (c counter) says(t *testing.T, line string) {
	t.Helper()
	testenv.Check(t, c.output.SetDeadline(time.Now().Add(patience)))
	if !c.said.Scan() || c.said.Text() != line {
		t.Fatalf("got %q and %v, want %q", c.said.Text(), c.said.Err(), line)
	}
}

type listing struct {
	Resources []struct {
		Kind, Name       string
		Holders, Waiters []struct{ Owner string }
	}
	Lost []struct {
		Owner string
		Held  []struct{ Kind, Name string }
	}
}

// list is what cocotop ls --json says, as far as it fits a T.
func list[T any](t *testing.T, endpoint string) string {
	out, err := exec.Command(program(t, "cocotop", "cmd/cocotop"),
		"ls", "--json", "--endpoints", endpoint, "--dial-timeout", "1m", "--command-timeout", "1m").Output()
	testenv.Check(t, err)
	var listed T
	testenv.Check(t, json.Unmarshal(out, &listed))
	return fmt.Sprint(listed)
}

func zeroFile(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "counter")
	testenv.Check(t, os.WriteFile(file, []byte("0"), 0o600))
	return file
}

func TestADeadlockOfTwoProcessesShowsAsACycle(t *testing.T) {
	t.Parallel()
	endpoint, file := startEtcd(t, 1).Endpoints()[0], zeroFile(t)
	a, b := startCounter(t, endpoint, "pod-a", file), startCounter(t, endpoint, "pod-b", file)
	for name, pod := range map[string]counter{"left": a, "right": b} {
		pod.says(t, "counted")
		pod.Tell(name)
		pod.says(t, "holding")
	}
	a.Tell("right")
	b.Tell("left")
	testenv.Eventually(t, "the cycle", func() bool {
		cycles := list[struct {
			Deadlocks [][]struct{ Waiter, Name, Holder string }
		}](t, endpoint)
		return strings.Contains(cycles, "{pod-a right pod-b}") && strings.Contains(cycles, "{pod-b left pod-a}")
	})
}

func TestProcessesShareACounterAndTakeOverFromAKilledHolder(t *testing.T) {
	t.Parallel()
	endpoint, file := startEtcd(t, 1).Endpoints()[0], zeroFile(t)
	a, b, c := startCounter(t, endpoint, "pod-a", file), startCounter(t, endpoint, "pod-b", file), startCounter(t, endpoint, "pod-c", file)
	for _, pod := range []counter{a, b, c} {
		pod.says(t, "counted")
	}
	if total, err := os.ReadFile(file); err != nil || string(total) != fmt.Sprint(3*additions) {
		t.Fatalf("the counter is %s (%v), want %d", total, err, 3*additions)
	}

	c.Tell("")
	testenv.Check(t, c.Wait())
	a.Tell("counter")
	a.says(t, "holding")
	b.Tell("counter")
	testenv.Eventually(t, "pod-b to queue", func() bool { return list[listing](t, endpoint) == "{[{lock counter [{pod-a}] [{pod-b}]}] []}" })
	killed := time.Now()
	a.Kill()
	b.says(t, "holding")
	if took := time.Since(killed); took > lease+1500*time.Millisecond {
		t.Errorf("the takeover took %v with a lease of %v", took, lease)
	}
	if got, want := list[listing](t, endpoint), "{[{lock counter [{pod-b}] []}] [{pod-a [{lock counter}]}]}"; got != want {
		t.Errorf("cocotop lists %s, want %s", got, want)
	}
}
