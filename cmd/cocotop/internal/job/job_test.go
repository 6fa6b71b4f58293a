package job_test

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/coco/coco/cmd/cocotop/internal/job"
)

func TestMain(m *testing.M) {
	job.GuardIfAsked()
	os.Exit(m.Run())
}

// The context never ends, as when cocotop thaws to find its lock renewed by a reply that the guard never heard of.
func TestACommandThatTheGuardEndedIsNoSuccess(t *testing.T) {
	deadline := time.Now().Add(200 * time.Millisecond)
	_, err := job.Job{
		Cmd:   exec.Command("sh", "-c", `trap "exit 0" TERM; sleep 60 & wait`),
		Grace: time.Second, Deadline: func() time.Time { return deadline },
	}.Run(t.Context())
	if !errors.Is(err, job.ErrOverdue) {
		t.Errorf("got %v, want ErrOverdue", err)
	}
}
