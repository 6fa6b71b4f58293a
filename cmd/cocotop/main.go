// Cocotop shows who holds and who waits for Coco's locks, semaphores and latches.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/coco/coco/cmd/cocotop/internal/job"
	"github.com/coco/coco/cmd/cocotop/internal/safe"
)

// exitError makes cocotop exit with code. It prints err first, unless that is nil.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

func main() {
	job.GuardIfAsked()
	err := newRootCommand().Execute()
	exit, chosen := errors.AsType[*exitError](err)
	if err != nil && (!chosen || exit.err != nil) {
		fmt.Fprintln(os.Stderr, "cocotop:", safe.Text(err.Error()))
	}
	if chosen {
		os.Exit(exit.code)
	} else if err != nil {
		os.Exit(1)
	}
}
