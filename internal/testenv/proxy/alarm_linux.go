package proxy

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps on a timer of the kernel's. On Linux, an idle Go program wakes from time.Sleep up to a
// millisecond late, which would make a round trip of 2 ms take up to 4.
type alarm struct {
	fd   int
	file *os.File
}

func (a *alarm) sleep(d time.Duration) {
	if d > 0 && a.sleepInKernel(d) != nil {
		time.Sleep(d)
	}
}

func (a *alarm) sleepInKernel(d time.Duration) (err error) {
	if a.file == nil {
		if a.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
			return err
		}
		a.file = os.NewFile(uintptr(a.fd), "timer")
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err = a.file.Read(expirations[:])
	return err
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
