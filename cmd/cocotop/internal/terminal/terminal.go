// Package terminal runs cocotop in a pseudo-terminal and shows what a user would see. It serves
// the tests, the screenshot and the load test.
package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"github.com/coco/coco/internal/testenv"
)

// Build compiles cocotop into dir, and returns the program's path.
func Build(dir string) (string, error) {
	path := filepath.Join(dir, "cocotop")
	return path, testenv.Build(path, "cmd/cocotop")
}

// Environment is this process's, without what would change how cocotop connects or draws.
func Environment(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "ETCDCTL_") || strings.HasPrefix(variable, "COCO_") || strings.Contains(variable, "COLOR")
	})
	return slices.Concat(env, []string{"TERM=xterm-256color"}, more)
}

// Terminal has one program running in it. It must be closed.
type Terminal struct {
	cmd     *exec.Cmd
	pty     *os.File
	changed chan struct{}
	ended   chan struct{}
	exit    error

	mu     sync.Mutex
	screen *vt.Emulator
}

// Start runs cmd in a terminal of this size.
func Start(cmd *exec.Cmd, width, height int) (*Terminal, error) {
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)})
	if err != nil {
		return nil, err
	}
	t := &Terminal{cmd: cmd, pty: file, screen: vt.NewEmulator(width, height), changed: make(chan struct{}, 1), ended: make(chan struct{})}
	// The emulator blocks until its answers to the program's queries are read.
	go func() {
		_, _ = io.Copy(file, t.screen)
		_, _ = io.Copy(io.Discard, t.screen)
	}()
	go func() {
		_, _ = io.Copy(t, file) // It ends with an error when the program has gone.
		t.exit = cmd.Wait()
		close(t.ended)
	}()
	return t, nil
}

// Write draws the program's output.
func (t *Terminal) Write(output []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.changed <- struct{}{}:
	default:
	}
	return t.screen.Write(output)
}

// Type sends keys.
func (t *Terminal) Type(keys string) error {
	_, err := io.WriteString(t.pty, keys)
	return err
}

// Text is the screen without its styles.
func (t *Terminal) Text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.String()
}

// Cells is the screen, row by row.
func (t *Terminal) Cells() [][]uv.Cell {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([][]uv.Cell, t.screen.Height())
	for y := range rows {
		for x := range t.screen.Width() {
			rows[y] = append(rows[y], *t.screen.CellAt(x, y))
		}
	}
	return rows
}

// Await returns once the screen has all of texts.
func (t *Terminal) Await(ctx context.Context, texts ...string) error {
	return t.await(ctx, func(screen string) []string {
		return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(screen, text) })
	})
}

// AwaitAny returns once the screen has one of texts.
func (t *Terminal) AwaitAny(ctx context.Context, texts ...string) error {
	return t.await(ctx, func(screen string) []string {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(screen, text) }) {
			return nil
		}
		return texts
	})
}

func (t *Terminal) await(ctx context.Context, lacks func(screen string) []string) error {
	for why := error(nil); ; {
		screen := t.Text()
		missing := lacks(screen)
		if len(missing) == 0 {
			return nil
		} else if why != nil {
			return fmt.Errorf("waiting for %q: %w; the screen has:\n%s", missing, why, screen)
		}
		select {
		case <-t.changed:
		case <-t.ended:
			why = io.EOF
		case <-ctx.Done():
			why = ctx.Err()
		}
	}
}

// Wait returns how the program ended.
func (t *Terminal) Wait(ctx context.Context) error {
	select {
	case <-t.ended:
		return t.exit
	case <-ctx.Done():
		return fmt.Errorf("the program is still running: %w", ctx.Err())
	}
}

// Close kills the program if it still runs.
func (t *Terminal) Close() {
	_ = t.cmd.Process.Kill()
	<-t.ended
	_ = t.pty.Close()
	// The emulator's own Close would race with the reader of its answers.
	if answers, ok := t.screen.InputPipe().(io.Closer); ok {
		_ = answers.Close()
	}
}
