// Package job runs a command in a process group of its own, and sees to it that nothing in that
// group goes on running without the lock.
package job

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// stragglerTime is how long the rest of the group has to end by itself once the command has, as
// the far end of a pipe needs to.
const stragglerTime = time.Second

// Job is a command and what it needs from the lock.
type Job struct {
	Cmd *exec.Cmd
	// Signals are passed on to the group.
	Signals <-chan os.Signal
	// Grace is the time from TERM to KILL.
	Grace time.Duration
	// Held is asked before a job that was suspended may go on.
	Held func() bool
}

// group is a process group's id.
type group int

func (g group) signal(sig syscall.Signal) { _ = syscall.Kill(-int(g), sig) }

// gone waits for the group to be empty.
func (g group) gone(ctx context.Context, patience time.Duration) bool {
	for end := time.Now().Add(patience); syscall.Kill(-int(g), 0) == nil; time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(end) {
			return false
		}
	}
	return true
}

func (g group) end(grace time.Duration) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		g.signal(sig)
		if g.gone(context.Background(), grace) {
			return
		}
	}
}

// reap collects the group's processes, orphans too, and reports when its leader stops or ends.
func (g group) reap(changes chan<- syscall.WaitStatus, done <-chan struct{}) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-int(g), &status, syscall.WUNTRACED, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			close(changes)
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

// Run returns the command's status as a shell gives it, once the whole group has gone. If ctx ends
// first, it ends the group.
func (j Job) Run(ctx context.Context) (status int, _ error) {
	// The system ties a child's life to that of the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	guard, err := startGuard()
	if err != nil {
		return 0, err
	}
	defer guard.dismiss()
	terminal := openTerminal()
	defer terminal.close()
	j.Cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: terminal.isOurs(), Ctty: terminal.fd}
	adopt(j.Cmd.SysProcAttr)
	if err := j.Cmd.Start(); err != nil {
		terminal.takeFrom(0)
		return 0, err
	}
	g := group(j.Cmd.Process.Pid)
	guard.watch(g)
	defer terminal.takeFrom(g)
	changes, done := make(chan syscall.WaitStatus, 1), make(chan struct{})
	defer close(done)
	go g.reap(changes, done)

	for {
		select {
		case sig := <-j.Signals:
			g.signal(sig.(syscall.Signal))
		case <-ctx.Done():
			g.end(j.Grace)
			return 0, context.Cause(ctx)
		case change, waitable := <-changes:
			if !waitable {
				g.end(j.Grace)
				return 0, errors.New("the command has left its process group")
			}
			if change.Stopped() {
				j.suspend(g, terminal, change.StopSignal())
				continue
			}
			if !g.gone(ctx, stragglerTime) {
				g.end(j.Grace)
			}
			if change.Signaled() {
				return 128 + int(change.Signal()), nil
			}
			return change.ExitStatus(), nil
		}
	}
}
