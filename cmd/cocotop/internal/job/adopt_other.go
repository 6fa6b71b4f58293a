//go:build !linux

package job

import "syscall"

func adopt(*syscall.SysProcAttr) {}
