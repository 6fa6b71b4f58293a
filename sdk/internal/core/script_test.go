package core_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	update  = flag.Bool("update", false, "rewrite the indented lines of the scripts")
	scripts = flag.String("scripts", "testdata/*.txt", "the scripts to run")
)

// replay runs a script's commands, and returns the script with the effects that they had.
func replay(script string) (transcript, violation string) {
	var out strings.Builder
	w := newWorld(&out)
	for line := range strings.Lines(script) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0][0] == '#':
			out.WriteString(line)
		case line[0] != ' ':
			w.do(words...)
		}
	}
	return out.String(), w.violation
}

func TestScripts(t *testing.T) {
	files, err := filepath.Glob(*scripts)
	if err != nil || len(files) == 0 {
		t.Fatalf("no script matches %s: %v", *scripts, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			script, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			switch got, violation := replay(string(script)); {
			case violation != "":
				t.Errorf("%s\n%s", violation, got)
			case *update:
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			case got != string(script):
				t.Errorf("the effects have changed; check them, and run with -update:\n%s", got)
			}
		})
	}
}
