package testenv

import (
	"fmt"
	"os/exec"
	"slices"
)

// Build compiles the module's package pkg, such as "cmd/cocotop", to the file out.
func Build(out, pkg string, flags ...string) error {
	// Programs that contain an etcd server take far longer to link with their symbols.
	args := slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", out}, flags,
		[]string{"github.com/coco/coco/" + pkg})
	if said, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, said)
	}
	return nil
}
