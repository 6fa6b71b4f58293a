// Package testenv has what tests with real processes share. The packages below it run servers.
package testenv

import (
	"os"
	"os/exec"
	"testing"

	"github.com/coco/coco/internal/testenv/process"
)

// Program returns the path of a program that comes in the Debian package. Without it the
// test is skipped, except in CI, where nothing may be left out.
func Program(tb testing.TB, name, debianPackage string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if os.Getenv("CI") != "" {
		tb.Fatalf("%v; install the package %s", err, debianPackage)
	}
	tb.Skipf("left out, for want of %s; install it with: apt-get install %s", name, debianPackage)
	return ""
}

// Port reserves a loopback port until the test ends.
func Port(tb testing.TB) process.Port {
	tb.Helper()
	port, err := process.ReservePort()
	Check(tb, err)
	tb.Cleanup(port.Release)
	return port
}
