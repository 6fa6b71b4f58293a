package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/coco/coco/internal/testenv/process"
	"github.com/coco/coco/internal/testenv/proxy"
)

// relayVariable holds a server's address and a round trip in nanoseconds.
const relayVariable = "COCO_BENCH_RELAY"

// relay is a slow link to a server. It has a process of its own, so that it neither waits behind
// the clients' goroutines nor adds to their allocations.
type relay struct {
	*process.Process
	address string
	output  *bufio.Reader
}

// startSelf runs this program again, with a variable that gives it another job, and returns its output.
func startSelf(variable string, done *cleanups) (*process.Process, *bufio.Reader, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(self)
	// With one thread, it spends nothing on waking others.
	cmd.Env, cmd.Stderr = append(os.Environ(), variable, "GOMAXPROCS=1"), os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	started, err := process.Start(cmd)
	if err == nil {
		done.add(started.Kill)
	}
	return started, bufio.NewReader(output), err
}

func startRelay(target string, roundTrip time.Duration, done *cleanups) (r *relay, err error) {
	r = &relay{}
	if r.Process, r.output, err = startSelf(fmt.Sprintf("%s=%s %d", relayVariable, target, roundTrip), done); err == nil {
		_, err = fmt.Fscanln(r.output, &r.address)
	}
	return r, err
}

// addressAt is where target is that much further away. For zero, there is no relay.
func addressAt(target string, roundTrip time.Duration, done *cleanups) (string, error) {
	if roundTrip == 0 {
		return target, nil
	}
	link, err := startRelay(target, roundTrip, done)
	return link.address, err
}

// traffic is how many bytes the relay has carried so far, in both directions.
func (r *relay) traffic() (bytes float64, err error) {
	r.Tell("traffic")
	_, err = fmt.Fscanln(r.output, &bytes)
	return bytes, err
}

// serveIfRelay returns at once unless startRelay ran this program. Then it prints its address, and
// answers each line of its input with its traffic.
func serveIfRelay() {
	var target string
	var roundTrip time.Duration
	if _, err := fmt.Sscan(os.Getenv(relayVariable), &target, &roundTrip); err != nil {
		return
	}
	link, err := proxy.Listen(target)
	if err != nil {
		log.Fatal(err)
	}
	link.Set(proxy.Fault{Delay: roundTrip / 2})
	fmt.Println(link.Address)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(link.Traffic())
	}
	os.Exit(0)
}
