package job

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// adopt has the command killed with this process, and makes its orphans children of this one. In
// a container nobody else may reap them, and their group would never be empty.
func adopt(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// ownProgram still works after a deploy has removed the file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }
