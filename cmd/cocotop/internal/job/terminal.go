package job

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// terminal is this process's controlling terminal. Its fd is -1 if there is none.
type terminal struct{ fd int }

func openTerminal() terminal {
	fd, _ := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	return terminal{fd}
}

func (t terminal) close() { _ = unix.Close(t.fd) }

func (t terminal) foreground() group {
	id, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return group(id)
}

func (t terminal) isOurs() bool { return t.foreground() == group(unix.Getpgrp()) }

func (t terminal) giveTo(g group) {
	// The terminal stops a process in the background that does this, unless it ignores the signal.
	signal.Ignore(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, int(g))
}

// takeFrom takes the terminal back from g, or from a group that has gone.
func (t terminal) takeFrom(g group) {
	if owner := t.foreground(); owner > 0 && (owner == g || syscall.Kill(-int(owner), 0) != nil) {
		t.giveTo(group(unix.Getpgrp()))
	}
}

// suspend passes a stop by the terminal up to the shell. The lease is not renewed meanwhile, so the
// command goes on only if the lock is still held.
func (j Job) suspend(g group, t terminal, by syscall.Signal) {
	if by == syscall.SIGSTOP {
		return // Whoever sent it sends CONT.
	}
	t.takeFrom(g)
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(time.Second): // With no shell to go back to, the system ignores the signal.
	}
	if !j.Held() {
		g.signal(syscall.SIGKILL)
		return
	}
	if t.isOurs() {
		t.giveTo(g)
	}
	g.signal(syscall.SIGCONT)
}
