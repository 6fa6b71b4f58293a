package job

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// guardName is the name under which this program is a guard. Whoever kills cocotop by name spares it.
const guardName = "coco-guard"

// guard is a second process that kills what the command has started if this one is killed.
type guard struct {
	cmd      *exec.Cmd
	lifeline io.Writer
	// mark goes in the command's environment. By the time the guard acts, descent no longer shows.
	mark string
}

// GuardIfAsked returns at once, unless this process was started as a guard.
func GuardIfAsked() {
	if len(os.Args) != 2 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var g group
	if _, err := fmt.Fscanln(os.Stdin, &g); err == nil && g > 1 {
		_, _ = io.Copy(io.Discard, os.Stdin)
		g.signal(syscall.SIGKILL)
	}
	// A process that forks or execs during one search shows in the next.
	for empty := 0; empty < 2; time.Sleep(familyPoll) {
		if empty++; killMarked(os.Args[1]) {
			empty = 0
		}
	}
	os.Exit(0)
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

func startGuard() (*guard, error) {
	self, err := ownProgram()
	// The name is unique, so that a nested job's processes have both marks.
	mark := "COCO_JOB_" + rand.Text() + "=1"
	// A nested job's guard must not inherit a mark, or the outer guard could kill it before it has acted.
	g := &guard{cmd: &exec.Cmd{Path: self, Args: []string{guardName, mark}, Env: []string{}}, mark: mark}
	g.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		g.lifeline, err = g.cmd.StdinPipe()
	}
	if err == nil {
		err = g.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that guards the command: %w", err)
	}
	return g, nil
}

func (g *guard) group() group { return group(g.cmd.Process.Pid) }

func (g *guard) watch(target group) { _, _ = fmt.Fprintln(g.lifeline, target) }

// dismiss leaves the guard for the job to reap.
func (g *guard) dismiss() { _ = g.cmd.Process.Kill() }
