package job

import (
	"errors"
	"syscall"
)

// group is a process group's id.
type group int

// signal does nothing for 0 and 1, which kill takes to mean the caller's own group and every process.
func (g group) signal(sig syscall.Signal) {
	if g > 1 {
		_ = syscall.Kill(-int(g), sig)
	}
}

func (g group) exists() bool { return !errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) }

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
