//go:build !race

package core_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/coco/coco/internal/testenv"
)

// planted are mistakes that someone who changes the core might make. Each edits one file, and must
// break one of the rules that the pattern names.
var planted = map[string]struct{ file, sound, broken, rules string }{
	"a grant from a stale view": {
		"view.go", "	case v.horizon < cl.Token:\n",
		"	case v.horizon < cl.Token && v.horizon > 0 && v.hasRoom(&cl.Claim):\n		return admitted\n	case v.horizon < cl.Token:\n", "order|exclusion",
	},
	"a loss from a stale view":                {"view.go", "case v.horizon < cl.Token:", "case v.horizon == 0:", "loss"},
	"a local hand-off after Fence":            {"queue.go", "{ cl.options.HandOff = false }", "{}", "order|exclusion"},
	"a local hand-off for every claim":        {"claim.go", " && cl.options.HandOff", "", "order|exclusion"},
	"a turn that need not be first":           {"crowd.go", "	case first:", "	case true:", "order|exclusion|loss"},
	"a view that skips ahead of its mirror":   {"queue.go", "p.Queue != nil && q.plan.Mode != Mirror", "p.Queue != nil", "order|exclusion|loss|progress"},
	"a release that overtakes another":        {"queue.go", "q.departures[0].Token < q.front", "q.departures[len(q.departures)-1].state == Gone", "release"},
	"a plan kept for a later waiter":          {"follow.go", "present.Mine == q.waiters[0]", "present.Mine != nil && present.Mine.state == Waiting", "progress"},
	"a blocking set of one claim":             {"crowd.go", "*mine}) < 2", "*mine}) <= 2", "progress"},
	"a part of the queue taken for its front": {"crowd.go", "	if read.All {", "	if true {", "order|exclusion|loss"},
	"a watch kept though it has ended":        {"crowd.go", " || !read.All, 0", ", 0", "progress"},
	"a stalled watch that is kept":            {"follow.go", "patience > 0 && p.silentFor", "patience < 0 && p.silentFor", "progress"},
	"a grant in the middle of a change": {
		"verdict.go", "	left := q.view.Apply(change)\n",
		"	if e := q.view.byKey[append(change.Left, \"\")[0]]; e != nil && q.local(e.Value.Claim) == nil {\n		q.view.remove(e.Value.Claim)\n		q.admit()\n	}\n	left := q.view.Apply(change)\n", "loss",
	},
}

func TestTheSimulatorCatchesPlantedFaults(t *testing.T) {
	for name, fault := range planted {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := buildWith(t, fault.file, fault.sound, fault.broken)
			output, _ := exec.CommandContext(t.Context(), program, "-test.run=^TestRandomSchedules$").CombinedOutput()
			failure := regexp.MustCompile(`(?s)broke ((?:` + fault.rules + `): [^\n]*)\n.*testdata:\n(.*)FAIL`).FindSubmatch(output)
			if failure == nil {
				t.Fatalf("no schedule broke the rule %s:\n%s", fault.rules, output)
			}

			// The script that the failure printed must break the same rule by itself.
			script := filepath.Join(t.TempDir(), "failure.txt")
			testenv.Check(t, os.WriteFile(script, regexp.MustCompile(`(?m)^ {8}`).ReplaceAll(failure[2], nil), 0o644))
			output, err := exec.CommandContext(t.Context(), program, "-test.run=^TestScripts$", "-scripts="+script).CombinedOutput()
			if err == nil || !strings.Contains(string(output), string(failure[1])) {
				t.Errorf("the script did not break %s:\n%s", failure[1], output)
			}
		})
	}
}

// buildWith builds this package's tests with one edit to its source.
func buildWith(t *testing.T, file, sound, broken string) (program string) {
	source, err := os.ReadFile(file)
	testenv.Check(t, err)
	if strings.Count(string(source), sound) != 1 {
		t.Fatalf("%s no longer has %q once", file, sound)
	}
	dir := t.TempDir()
	edited, overlay, program := filepath.Join(dir, file), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "core.test")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {file: edited}})
	testenv.Check(t, err)
	testenv.Check(t, os.WriteFile(edited, []byte(strings.Replace(string(source), sound, broken, 1)), 0o644))
	testenv.Check(t, os.WriteFile(overlay, replacements, 0o644))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return program
}
