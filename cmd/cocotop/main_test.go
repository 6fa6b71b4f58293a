package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/coco/coco/cmd/cocotop/internal/job"
	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/etcdstore/etcdtest"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/redisserver"
	"github.com/coco/coco/internal/testenv/secureetcd"
)

const patience = testenv.Patience

// quickExit spares each run of a race-enabled cocotop the second that it sleeps at exit.
const quickExit = "GORACE=atexit_sleep_ms=0"

// TestMain puts this binary on the PATH as cocotop. It takes $DEFAULT_FLAGS before its arguments.
func TestMain(m *testing.M) {
	job.GuardIfAsked()
	testscript.Main(m, map[string]func(){"cocotop": func() {
		os.Args = slices.Insert(os.Args, 1, strings.Fields(os.Getenv("DEFAULT_FLAGS"))...)
		main()
	}})
}

// backend starts a server, and returns pods on it and the variables that scripts need. $STORE is
// the flag that names the server.
type backend func(*testing.T) (_ *pods, variables []string)

func onEtcd(t *testing.T) (*pods, []string) {
	server := etcdtest.Start(t)
	return etcdPods(t, server.Client), []string{"ETCDCTL_ENDPOINTS=" + server.Endpoint, "STORE=--endpoints=" + server.Endpoint}
}

func onSecureEtcd(t *testing.T) (*pods, []string) {
	server := secureetcd.Start(t, etcdstore.DefaultPrefix)
	stranger, _ := testenv.Certificate(t, "")
	return etcdPods(t, server.Connect(t, secureetcd.Writer)), []string{
		"ETCDCTL_ENDPOINTS=" + server.Endpoint, "ETCDCTL_CACERT=" + server.CertFile, "ETCDCTL_CERT=" + server.CertFile,
		"ETCDCTL_KEY=" + server.KeyFile, "PASSWORD=" + secureetcd.Password, "STRANGER=" + stranger,
	}
}

func onRedis(t *testing.T) (*pods, []string) {
	server := redisserver.Start(t, "user reader on >s3cret-word ~coco:* &* +@read +@connection +psubscribe +eval +evalsha +info +time")
	return redisPods(t, server.Admin), []string{"STORE=--redis=redis://" + server.Address, "ADDRESS=" + server.Address, patientFlags}
}

// patientFlags give cocotop time on a busy machine. Unlike the ETCDCTL_ variables, they also apply to Redis.
var patientFlags = fmt.Sprintf("DEFAULT_FLAGS=--dial-timeout=%v --command-timeout=%[1]v", patience)

// onSecureRedis has the pods' records in database 3, and speaks TLS at $SECURE.
func onSecureRedis(t *testing.T) (*pods, []string) {
	cert, key := testenv.Certificate(t, "")
	port := testenv.Port(t)
	server := redisserver.Start(t, "user billing on >s3cret-word ~* &* +@all",
		fmt.Sprintf("tls-port %d\ntls-cert-file %q\ntls-key-file %q\ntls-auth-clients no", port.Number, cert, key))
	client := redis.NewClient(&redis.Options{Addr: server.Address, DB: 3})
	t.Cleanup(func() { _ = client.Close() })
	return redisPods(t, client), []string{"ADDRESS=" + server.Address, "SECURE=" + port.Address, "CERT=" + cert, patientFlags}
}

// runScripts runs each script in dir against a server of its own. Nothing listens at $NOBODY.
// Scripts have the commands of podCommands, and these:
//
//	until FILE PATTERN    wait until the file matches
//	gone FILE             wait until the process whose id is in the file has ended
//	signal FILE NAME      send that process a signal
//	status CODE COMMAND   run a command that must exit with the code
//	shows PATTERN COMMAND run a command until its output matches
func runScripts(t *testing.T, dir string, start backend) {
	t.Helper()
	t.Parallel()
	commands := podCommands()
	maps.Copy(commands, map[string]scriptCommand{
		"until": untilFileMatches, "gone": untilGone, "signal": sendSignal, "status": exitsWith, "shows": untilOutputMatches,
	})
	testscript.RunT(scriptT{t}, testscript.Params{Dir: filepath.Join("testdata", dir), Cmds: commands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			t := env.T().(scriptT).T
			pods, variables := start(t)
			env.Values[podsKey{}] = pods
			env.Vars = slices.Concat(env.Vars, variables, []string{
				quickExit, "NOBODY=" + testenv.Port(t).Address, "ETCDCTL_DIAL_TIMEOUT=" + patience.String(), "ETCDCTL_COMMAND_TIMEOUT=" + patience.String(),
			})
			return nil
		}})
}

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

// scriptT lets a script's set-up reach its *testing.T.
type scriptT struct{ *testing.T }

func (t scriptT) Run(name string, run func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { run(scriptT{t}) })
}

func (scriptT) Verbose() bool { return testing.Verbose() }

func untilFileMatches(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 2 {
		ts.Fatalf("usage: until FILE PATTERN")
	}
	pattern, err := regexp.Compile("(?m)" + args[1])
	ts.Check(err)
	var text []byte
	if late := testenv.Await(args[0]+" to match "+args[1], func() bool {
		text, err = os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && pattern.Match(text)
	}); late != nil {
		ts.Fatalf("%v: %v\n%s", late, err, strings.TrimSpace(string(text)))
	}
}

func untilOutputMatches(ts *testscript.TestScript, _ bool, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	ts.Check(testenv.Await("output that matches "+args[0], func() bool {
		ts.Check(ts.Exec(args[1], args[2:]...))
		return pattern.MatchString(ts.ReadFile("stdout"))
	}))
}

func processIn(ts *testscript.TestScript, file string) int {
	untilFileMatches(ts, false, []string{file, `^\d+\n`})
	pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile(file)))
	ts.Check(err)
	return pid
}

// untilGone takes a zombie for gone: in a container, nobody may reap an orphan.
func untilGone(ts *testscript.TestScript, _ bool, args []string) {
	pid := processIn(ts, args[0])
	ts.Check(testenv.Await("the end of the process in "+args[0], func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	}))
}

func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(syscall.Kill(processIn(ts, args[0]), unix.SignalNum("SIG"+args[1])))
}

func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	exit, _ := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...))
	if exit == nil || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want the status %s", exit, args[0])
	}
}

func TestCommandsOnEtcd(t *testing.T) { runScripts(t, "commands", onEtcd) }

func TestCommandsOnRedis(t *testing.T) { runScripts(t, "commands", onRedis) }

func TestEtcd(t *testing.T) { runScripts(t, "etcd", onEtcd) }

func TestSecureEtcd(t *testing.T) { runScripts(t, "secure", onSecureEtcd) }

func TestRedis(t *testing.T) { runScripts(t, "redis", onRedis) }

func TestSecureRedis(t *testing.T) { runScripts(t, "secureredis", onSecureRedis) }

func TestRun(t *testing.T) { runScripts(t, "run", onEtcd) }
