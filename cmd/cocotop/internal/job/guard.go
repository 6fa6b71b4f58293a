package job

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardName is the name under which this program is a guard. Whoever kills cocotop by name spares it.
const guardName = "coco-guard"

// guard is this process's side of a second process, which ends what the command has started if
// this one cannot: because it was killed, or because it is frozen when the lock runs out.
type guard struct {
	cmd *exec.Cmd
	// mark goes in the command's environment. Once this process has died, descent no longer shows.
	mark string
	// report is the guard's output. It writes there before it acts on a deadline.
	report *os.File

	mu       sync.Mutex
	lifeline io.Writer
	orders   orders
}

// orders are what a guard knows. Each message replaces the last.
type orders struct {
	// Runner is the process that started the guard. The guard's parent is another once that has died.
	Runner int
	// Group is 0 until the command has started.
	Group group
	// At is when the guard sends TERM, on the system's clock. KILL follows after Grace.
	At, Grace time.Duration
}

// systemClock is a monotonic clock that, unlike Go's, reads the same in every process.
func systemClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

func startGuard() (*guard, error) {
	self, err := ownProgram()
	// The name is unique, so that a nested job's processes have both marks.
	mark := "COCO_JOB_" + rand.Text() + "=1"
	// A nested job's guard must not inherit a mark, or the outer guard could kill it before it has acted.
	g := &guard{cmd: &exec.Cmd{Path: self, Args: []string{guardName, mark}, Env: []string{}}, mark: mark}
	g.orders.Runner = os.Getpid()
	g.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		g.lifeline, err = g.cmd.StdinPipe()
	}
	var output *os.File
	if err == nil {
		g.report, output, err = os.Pipe()
	}
	if err == nil {
		defer output.Close()
		g.cmd.Stdout = output
		err = g.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that guards the command: %w", err)
	}
	return g, nil
}

func (g *guard) group() group { return group(g.cmd.Process.Pid) }

func (g *guard) tell(change func(*orders)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.orders)
	_ = json.NewEncoder(g.lifeline).Encode(g.orders) //nolint:errchkjson // A guard that has gone needs no orders.
}

func (g *guard) watch(target group) { g.tell(func(o *orders) { o.Group = target }) }

// arm sets the guard's deadline. The system's clock is read first, so a freeze between the two
// readings can make the deadline too early, and never too late.
func (g *guard) arm(at time.Time, grace time.Duration) {
	g.tell(func(o *orders) { o.At, o.Grace = systemClock()+time.Until(at), grace })
}

// enforce gives the guard the job's deadline, and each later one until stop is called.
//
// The guard's KILL is due a grace after the deadline, just as this process's would be. Its TERM
// comes a little after the deadline, which leaves a running process the time to report a last-moment
// renewal, or to say that it is sending TERM itself: many commands take a second one for an order
// to quit without cleaning up.
func (g *guard) enforce(ctx context.Context, j Job) (stop func()) {
	delay := j.Grace / 4
	deadline := j.Deadline()
	g.arm(deadline.Add(delay), j.Grace-delay)
	stopped := make(chan struct{})
	go func() {
		for poll := time.Tick(max(delay/4, time.Millisecond)); ; {
			select {
			case <-poll:
				if latest := j.Deadline(); !latest.Equal(deadline) {
					deadline = latest
					g.arm(deadline.Add(delay), j.Grace-delay)
				}
			case <-ctx.Done():
				g.arm(time.Now().Add(j.Grace), 0)
				return
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

// dismiss reports whether the guard had acted on a deadline. It need not wait for the guard's end,
// since the report is in the pipe before the guard acts. It leaves the guard for the job to reap.
func (g *guard) dismiss() (acted bool) {
	_ = g.cmd.Process.Kill()
	defer g.report.Close()
	if !inputBy(g.report, 0) {
		return false
	}
	n, _ := g.report.Read(make([]byte, 1))
	return n > 0
}
