// Package redisserver runs redis-server processes on loopback: alone, under Sentinel or as a Cluster.
package redisserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/process"
)

func init() { redis.SetLogger(quiet{}) }

type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

// Server saves nothing unless it is told to.
type Server struct {
	*process.Process
	process.Port
	// Admin is connected to this server alone.
	Admin *redis.Client
	dir   string
	args  []string
}

// Launch runs a server, which must be stopped. Settings are lines of redis.conf.
func Launch(settings []string, args ...string) (_ *Server, err error) {
	s := &Server{}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	if s.Port, err = process.ReservePort(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "coco-redis-"); err != nil {
		return nil, err
	}
	file := filepath.Join(s.dir, "redis.conf")
	conf := fmt.Sprintf("bind 127.0.0.1\nport %d\ndir %q\n%s\n", s.Number, s.dir, strings.Join(settings, "\n"))
	if err := os.WriteFile(file, []byte(conf), 0o600); err != nil {
		return nil, err
	}
	s.args, s.Admin = append([]string{file}, args...), redis.NewClient(&redis.Options{Addr: s.Address, ReadTimeout: testenv.Patience})
	return s, s.Start()
}

// Start runs a server that is not running, and returns when it listens.
func (s *Server) Start(args ...string) (err error) {
	if s.Process, err = process.Start(exec.Command("redis-server", append(s.args, args...)...)); err != nil {
		return err
	}
	return testenv.Await("redis-server to listen", func() bool {
		conn, err := net.Dial("tcp", s.Address)
		return err == nil && conn.Close() == nil
	})
}

// Forget removes what a server that is not running has saved.
func (s *Server) Forget() error { return os.RemoveAll(filepath.Join(s.dir, "dump.rdb")) }

// Stop kills the server and removes its files.
func (s *Server) Stop() {
	if s.Process != nil {
		s.Kill()
		_ = s.Admin.Close()
	}
	s.Release()
	_ = os.RemoveAll(s.dir)
}

// Says reports whether the server's answer to a command has this text.
func (s *Server) Says(text string, command ...any) bool {
	return strings.Contains(fmt.Sprint(s.Admin.Do(context.Background(), command...).Val()), text)
}

// Unsaved turns snapshots off, and lets a replica sync at once.
var Unsaved = []string{`save ""`, "repl-diskless-sync-delay 0"}

// Start runs a server until the test ends, or leaves the test out if there is no redis-server.
func Start(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	return start(tb, append(settings, Unsaved...))
}

func start(tb testing.TB, settings []string, args ...string) *Server {
	tb.Helper()
	testenv.Program(tb, "redis-server", "redis-server")
	s, err := Launch(settings, args...)
	testenv.Check(tb, err)
	tb.Cleanup(s.Stop)
	return s
}
