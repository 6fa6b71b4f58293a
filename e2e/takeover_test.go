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
	"github.com/coco/coco/internal/testenv/etcdcluster"
	"github.com/coco/coco/internal/testenv/process"
	"github.com/coco/coco/sdk"
)

const (
	// counterVariable makes the test program a counter: it has an endpoint, an owner and a file.
	counterVariable = "COCO_TEST_COUNTER"
	additions       = 50
)

// countIfCounter adds to the number in a file, which nothing but the lock protects. For each line
// of input it then takes the lock and says so, and it keeps it until the next.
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
	client, err := etcdcluster.Connect(args[0])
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
	input := bufio.NewScanner(os.Stdin)
	if input.Scan() && input.Text() == "hold" {
		must(coco.Lock("counter").Do(context.Background(), func(context.Context) error {
			fmt.Println("holding")
			input.Scan()
			return nil
		}))
	}
	must(coco.Close())
	os.Exit(0)
}

type counter struct {
	*process.Process
	said *bufio.Scanner
}

func startCounter(t *testing.T, endpoint, owner, file string) counter {
	self, err := os.Executable()
	check(t, err)
	output, input, err := os.Pipe()
	check(t, err)
	defer input.Close()
	check(t, output.SetDeadline(time.Now().Add(patience)))
	cmd := exec.Command(self)
	cmd.Stdout, cmd.Stderr = input, os.Stderr
	cmd.Env = append(os.Environ(), counterVariable+"="+endpoint+"\n"+owner+"\n"+file)
	p, err := process.Start(cmd)
	check(t, err)
	t.Cleanup(func() { p.Kill(); _ = output.Close() })
	return counter{p, bufio.NewScanner(output)}
}

func (c counter) says(t *testing.T, line string) {
	t.Helper()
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

func TestProcessesShareACounterAndTakeOverFromAKilledHolder(t *testing.T) {
	t.Parallel()
	cocotop, endpoint := program(t, "cocotop", "cmd/cocotop"), startEtcd(t, 1).Endpoints()[0]
	list := func() string {
		out, err := exec.Command(cocotop, "ls", "--json", "--endpoints", endpoint, "--dial-timeout", "1m", "--command-timeout", "1m").Output()
		check(t, err)
		var l listing
		check(t, json.Unmarshal(out, &l))
		return fmt.Sprint(l)
	}
	file := filepath.Join(t.TempDir(), "counter")
	check(t, os.WriteFile(file, []byte("0"), 0o600))
	a, b, c := startCounter(t, endpoint, "pod-a", file), startCounter(t, endpoint, "pod-b", file), startCounter(t, endpoint, "pod-c", file)
	for _, pod := range []counter{a, b, c} {
		pod.says(t, "counted")
	}
	if total, err := os.ReadFile(file); err != nil || string(total) != fmt.Sprint(3*additions) {
		t.Fatalf("the counter is %s (%v), want %d", total, err, 3*additions)
	}

	c.Tell("exit")
	check(t, c.Wait())
	a.Tell("hold")
	a.says(t, "holding")
	b.Tell("hold")
	eventually(t, "pod-b to queue", func() bool { return list() == "{[{lock counter [{pod-a}] [{pod-b}]}] []}" })
	killed := time.Now()
	a.Kill()
	b.says(t, "holding")
	if took := time.Since(killed); took > lease+1500*time.Millisecond {
		t.Errorf("the takeover took %v with a lease of %v", took, lease)
	}
	if got, want := list(), "{[{lock counter [{pod-b}] []}] [{pod-a [{lock counter}]}]}"; got != want {
		t.Errorf("cocotop lists %s, want %s", got, want)
	}
}
