package job

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// stragglerTime is how long the rest of a family has to end by itself once the command has, as the
	// far end of a pipe needs to.
	stragglerTime = time.Second
	familyPoll    = 10 * time.Millisecond
)

// family is what a command has started. A program such as timeout(1) makes a group of its own.
type family struct {
	// runner is the process that started the command, and that adopts its orphans.
	runner         int
	command, guard group
}

// reach says whether daemons, which have a session of their own, count as family.
type reach bool

const everyone, noDaemons reach = true, false

// groups are those that still have a running process. Without /proc, only the command's is known.
func (f family) groups(r reach) (groups []group) {
	// Most commands leave nothing behind, and a search takes as long as the machine has processes.
	if f.onlyGuardIsLeft() {
		return nil
	}
	processes, err := procfs.AllProcs()
	if err != nil && f.command.exists() {
		return []group{f.command}
	}
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	session, _ := unix.Getsid(f.runner)
	runnersGroup, _ := unix.Getpgid(f.runner)
	for pending := children[f.runner]; len(pending) > 0; pending = append(pending[1:], children[pending[0].PID]...) {
		p := &pending[0]
		running := p.State != "Z" || p.NumThreads > 1
		if g := group(p.PGRP); running && (r == everyone || p.Session == session) && g != f.guard && p.PGRP != runnersGroup {
			groups = append(groups, g)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// onlyGuardIsLeft reports whether the runner is known to have no other child, and so no other
// descendant. The system lists children for each thread, and may miss one that changes its parent
// meanwhile, so the lists are read twice.
func (f family) onlyGuardIsLeft() bool {
	tasks := fmt.Sprintf("/proc/%d/task/", f.runner)
	threads, _ := os.ReadDir(tasks)
	var children []string
	for _, thread := range slices.Repeat(threads, 2) {
		text, err := os.ReadFile(tasks + thread.Name() + "/children")
		if err != nil {
			return false
		}
		children = append(children, strings.Fields(string(text))...)
	}
	return slices.Equal(children, slices.Repeat([]string{strconv.Itoa(int(f.guard))}, 2))
}

// gone reports whether they all went in time.
func (f family) gone(ctx context.Context, r reach, patience time.Duration) bool {
	for began := time.Now(); len(f.groups(r)) > 0; time.Sleep(familyPoll) {
		if ctx.Err() != nil || time.Since(began) > patience {
			return false
		}
	}
	return true
}

// end sends TERM, and KILL after the grace. The command's own group never waits for a search.
func (f family) end(r reach, grace time.Duration) {
	began := time.Now()
	defer time.AfterFunc(grace, func() { f.command.signal(syscall.SIGKILL) }).Stop()
	for i, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		f.command.signal(sig)
		for _, g := range f.groups(r) {
			if g != f.command {
				g.signal(sig)
			}
		}
		f.gone(context.Background(), r, time.Duration(i+1)*grace-time.Since(began))
	}
}

// finish clears up after a command that has ended.
func (f family) finish(ctx context.Context, grace time.Duration) {
	if !f.gone(ctx, noDaemons, stragglerTime) && ctx.Err() == nil {
		f.end(noDaemons, grace)
		// What is left is another user's, and keeps the lock for as long as it runs.
		f.gone(ctx, noDaemons, math.MaxInt64)
	}
	if ctx.Err() != nil {
		f.end(everyone, grace)
	}
	// A process that forked and exited during a search has a child that the search missed.
	if f.command.exists() {
		f.command.signal(syscall.SIGKILL)
	}
}
