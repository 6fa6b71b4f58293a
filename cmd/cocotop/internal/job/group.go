package job

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// group is a process group's id.
type group int

func (g group) signal(sig syscall.Signal) { _ = syscall.Kill(-int(g), sig) }

func (g group) exists() bool { return !errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) }

// gone reports whether the groups all went in time.
func gone(ctx context.Context, patience time.Duration, groups ...group) bool {
	for end := time.Now().Add(patience); slices.ContainsFunc(groups, group.exists); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(end) {
			return false
		}
	}
	return true
}

// end sends TERM and then KILL to the groups that find gives at those times.
func end(grace time.Duration, find func() []group) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		groups := find()
		for _, g := range groups {
			g.signal(sig)
		}
		gone(context.Background(), grace, groups...)
	}
}

// descendantGroups are those of every process below this one, where the system can tell. A program
// such as timeout(1) starts a group of its own.
func descendantGroups() (groups []group) {
	processes, _ := procfs.AllProcs()
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for pending := children[os.Getpid()]; len(pending) > 0; pending = append(pending[1:], children[pending[0].PID]...) {
		if id := pending[0].PGRP; id != syscall.Getpgrp() {
			groups = append(groups, group(id))
		}
	}
	return groups
}

// reap collects every child, adopted ones too, and reports when the leader of g stops or ends.
func (g group) reap(changes chan<- syscall.WaitStatus, done <-chan struct{}) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
		if pid == int(g) {
			select {
			case changes <- status:
			case <-done:
			}
		}
	}
}
