package job

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// GuardIfAsked returns at once, unless this process was started as a guard.
func GuardIfAsked() {
	if len(os.Args) != 2 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	last, overdue := awaitDuty()
	if overdue && os.Getppid() == last.Runner {
		fmt.Println("overdue")
		// The runner is frozen and not dead, so the command's processes are still its descendants.
		family{runner: last.Runner, command: last.Group, guard: group(os.Getpid())}.end(everyone, last.Grace)
	}
	last.Group.signal(syscall.SIGKILL)
	// A process that forks or execs during one search shows in the next.
	for empty := 0; empty < 2; time.Sleep(familyPoll) {
		if empty++; killMarked(os.Args[1]) {
			empty = 0
		}
	}
	os.Exit(0)
}

// awaitDuty follows the runner's orders until their deadline passes, or the runner dies.
func awaitDuty() (last orders, overdue bool) {
	received := make(chan orders)
	go func() {
		defer close(received)
		for lifeline := json.NewDecoder(os.Stdin); ; {
			var o orders
			if lifeline.Decode(&o) != nil {
				return
			}
			received <- o
		}
	}()
	for deadline := (<-chan time.Time)(nil); ; {
		select {
		case o, alive := <-received:
			if !alive {
				return last, false
			}
			last, deadline = o, time.After(o.At-systemClock())
		case <-deadline:
			return last, true
		}
	}
}

// killMarked kills the processes that have mark in their environment, and the groups that they
// lead. It finds none without /proc.
func killMarked(mark string) (found bool) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if variables, _ := process.Environ(); slices.Contains(variables, mark) {
			group(process.PID).signal(syscall.SIGKILL)
			found = syscall.Kill(process.PID, syscall.SIGKILL) == nil || found
		}
	}
	return found
}
