//go:build long

package main

import (
	"testing"

	"github.com/coco/coco/internal/testenv"
)

func TestTheSuiteThatBuildsCocotopRuns(t *testing.T) {
	testenv.Program(t, "redis-server", "redis-server")
	testenv.Program(t, "etcdctl", "etcd-client")
	checkSuite(t, "run")
}
