//go:build !linux

package proxy

import "time"

// alarm needs no more than time.Sleep, which is precise on macOS and the BSDs.
type alarm struct{}

func (*alarm) sleep(d time.Duration) { time.Sleep(d) }

func (*alarm) close() {}
