package job

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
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
	lifeline := bufio.NewReader(os.Stdin)
	for {
		if last.At != 0 && lifeline.Buffered() == 0 && !inputBy(os.Stdin, last.At) {
			return last, true
		}
		line, err := lifeline.ReadBytes('\n')
		if err != nil || json.Unmarshal(line, &last) != nil {
			return last, false
		}
	}
}

// inputBy waits for input until a time on the system's clock. It looks once more when that has
// passed: if it is the guard that has stalled, later orders are waiting in its pipe.
func inputBy(pipe *os.File, at time.Duration) bool {
	for {
		left := min(max(at-systemClock(), 0), time.Minute)
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLIN}}, int((left + time.Millisecond - 1).Milliseconds()))
		if ready > 0 || ready == 0 && left == 0 {
			return ready > 0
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
