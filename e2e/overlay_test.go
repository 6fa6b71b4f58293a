package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/coco/coco/internal/testenv"
)

// repository is the root of the checkout, as seen from the tests' directory.
const repository = ".."

// editedPod builds the pod as if these files of the repository had other contents. Nil contents
// remove a file. As the packages stay where they are, Go's build cache serves every later run.
func editedPod(t *testing.T, name string, files map[string][]byte, flags ...string) string {
	return program(t, name, "e2e/internal/pod", append(flags, "-overlay", overlay(t, files))...)
}

// overlay returns a file for the -overlay flag of the go command.
func overlay(t *testing.T, files map[string][]byte) string {
	dir, replace := t.TempDir(), map[string]string{}
	for file, contents := range files {
		original, err := filepath.Abs(filepath.Join(repository, file))
		testenv.Check(t, err)
		replace[original] = ""
		if contents != nil {
			replace[original] = filepath.Join(dir, fmt.Sprint(len(replace), "-", filepath.Base(file)))
			testenv.Check(t, os.WriteFile(replace[original], contents, 0o600))
		}
	}
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	testenv.Check(t, err)
	path := filepath.Join(dir, "overlay.json")
	testenv.Check(t, os.WriteFile(path, encoded, 0o600))
	return path
}
