package main

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/coco/coco/etcdstore/etcdtest"
)

// patience bounds each wait for something that must happen, on however busy a machine.
const patience = 2 * time.Minute

// quickExit spares each run of a race-enabled cocotop the second that it sleeps at exit.
const quickExit = "GORACE=atexit_sleep_ms=0"

// TestMain puts this binary on the PATH as cocotop.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cocotop": main})
}

// runScripts runs each script in dir against an etcd of its own, which ETCDCTL_ENDPOINTS names.
// Scripts have the commands of podCommands, those in more, and this one:
//
//	until FILE PATTERN    wait until the file matches
func runScripts(t *testing.T, dir string, more map[string]scriptCommand) {
	t.Helper()
	commands := podCommands()
	commands["until"] = untilFileMatches
	maps.Copy(commands, more)
	scripts, err := filepath.Glob(filepath.Join(dir, "*.txtar"))
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts in %s: %v", dir, err)
	}
	testscript.RunT(scriptT{t}, testscript.Params{Files: scripts, Cmds: commands, RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		t := env.T().(scriptT).T
		server := etcdtest.Start(t)
		env.Values[podsKey{}] = newPods(t, server.Client)
		env.Vars = append(env.Vars, quickExit, "ETCDCTL_ENDPOINTS="+server.Endpoint,
			"ETCDCTL_DIAL_TIMEOUT="+patience.String(), "ETCDCTL_COMMAND_TIMEOUT="+patience.String())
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
	if !eventually(func() bool {
		text, err = os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && pattern.Match(text)
	}) {
		ts.Fatalf("%s never matched %#q: %v\n%s", args[0], args[1], err, strings.TrimSpace(string(text)))
	}
}

func eventually(holds func() bool) bool {
	for end := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

func TestCommands(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/commands", nil)
}
