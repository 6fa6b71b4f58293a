//go:build !linux

package job

import (
	"os"
	"syscall"
)

func adopt(*syscall.SysProcAttr) {}

func ownProgram() (string, error) { return os.Executable() }
