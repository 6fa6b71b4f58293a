// Package process runs the child processes of tests and benchmarks, and finds them ports.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"syscall"
)

// Process is a running child.
type Process struct {
	cmd   *exec.Cmd
	stdin io.Writer
	ended chan struct{}
	err   error
}

// Start runs cmd with a pipe for its input, which closes when this process ends.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	dieWithParent(cmd.SysProcAttr)
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, stdin: stdin, ended: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.ended)
	}()
	return p, nil
}

// Tell writes a line to the process's input. Like the signals, it does nothing to one that has ended.
func (p *Process) Tell(line string) { _, _ = fmt.Fprintln(p.stdin, line) }

// Signal sends sig.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze stops the process until thaw is called.
func (p *Process) Freeze() (thaw func()) {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

// Kill returns once the process has gone and its output has been read.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Ended is closed when the process has gone and its output has been read.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Wait returns how the process ended.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

// Port is a loopback address for a server that may be restarted.
type Port struct {
	Address string
	Number  int
	// reservation is the UDP port of the same number, which keeps other test processes away.
	reservation net.PacketConn
}

// ReservePort picks from below the range that the system gives to outgoing connections, so that
// none of those takes the port while its server is down.
func ReservePort() (Port, error) {
	for range 1000 {
		number := 10000 + rand.N(20000)
		address := fmt.Sprint("127.0.0.1:", number)
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			return Port{address, number, reservation}, listener.Close()
		}
		_ = reservation.Close()
	}
	return Port{}, errors.New("there is no free port on loopback")
}

// Release lets others have the port.
func (p Port) Release() {
	if p.reservation != nil {
		_ = p.reservation.Close()
	}
}
