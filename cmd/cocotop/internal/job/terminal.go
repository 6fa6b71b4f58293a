package job

import (
	"os"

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

func (t terminal) isOurs() bool { return t.fd >= 0 && t.foreground() == group(unix.Getpgrp()) }

func (t terminal) giveTo(g group) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, int(g)) }

// takeBack takes the terminal from a group that has gone, and never from the shell.
func (t terminal) takeBack() {
	if owner := t.foreground(); owner > 0 && !owner.exists() {
		t.giveTo(group(unix.Getpgrp()))
	}
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}
