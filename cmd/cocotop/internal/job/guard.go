package job

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// guardName is the name under which this program is a guard. Whoever kills cocotop by name spares it.
const guardName = "coco-guard"

// guard is a second process that kills the command's group if this one is killed.
type guard struct {
	cmd      *exec.Cmd
	lifeline io.Writer
}

// GuardIfAsked returns at once, unless this process was started as a guard.
func GuardIfAsked() {
	if os.Args[0] != guardName {
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var g group
	if _, err := fmt.Fscanln(os.Stdin, &g); err == nil && g > 1 {
		_, _ = io.Copy(io.Discard, os.Stdin)
		g.signal(syscall.SIGKILL)
	}
	os.Exit(0)
}

func startGuard() (*guard, error) {
	self, err := ownProgram()
	g := &guard{cmd: &exec.Cmd{Path: self, Args: []string{guardName}}}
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
