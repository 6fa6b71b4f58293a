package main

import (
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc"
)

func TestRunAsksForItsLockAtOnceAndGivesUpOnAServerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var requests atomic.Int64
	mute := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		requests.Add(1)
		<-stream.Context().Done()
		return stream.Context().Err()
	}))
	go func() { _ = mute.Serve(listener) }()
	defer mute.Stop()

	run := exec.CommandContext(t.Context(), "cocotop", "run", "--endpoints", listener.Addr().String(), "--dial-timeout", "3s", "job", "--", "echo", "it ran")
	run.Env = append(run.Environ(), quickExit)
	said, _ := run.CombinedOutput()
	if code := run.ProcessState.ExitCode(); code != exitUnreachable || !strings.Contains(string(said), "no answer within 3s") || strings.Contains(string(said), "it ran") {
		t.Errorf("it exited with %d, and said %q", code, said)
	}
	if requests.Load() < 2 {
		t.Error("it asked for nothing while its first request was unanswered")
	}
}

func TestStartingUpRegistersNoneOfEtcdsMetrics(t *testing.T) {
	t.Parallel()
	n, err := testutil.GatherAndCount(prometheus.DefaultGatherer, "etcd_server_has_leader", "etcd_mvcc_put_total", "etcd_snap_db_fsync_duration_seconds")
	if n != 0 || err != nil {
		t.Errorf("%d are registered, with error %v", n, err)
	}
}
