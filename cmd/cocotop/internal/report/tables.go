// Package report writes what cocotop's commands print.
package report

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/coco/coco/cmd/cocotop/internal/view"
)

// WriteTables prints the resources, and then any losses, evictions and warnings. It cuts no name.
func WriteTables(w io.Writer, scene *view.Scene, filter view.Filter) error {
	resources := scene.Page(view.Target{Kind: view.Resources})
	lines := table(&resources.Table, filter)
	switch {
	case resources.Table.Len == 0:
		lines = resources.Empty
	case len(lines) == 0:
		lines = []view.Line{view.Say(view.Plain, "No resource matches the filter, out of %d.", resources.Table.Len)}
	}
	lost := scene.Page(view.Target{Kind: view.Lost})
	for _, more := range [][]view.Line{table(&lost.Table, filter), scene.Warnings()} {
		if len(more) > 0 {
			lines = append(append(lines, nil), more...)
		}
	}
	return writeLines(w, lines)
}

func table(t *view.Table, filter view.Filter) []view.Line {
	rows := t.Arrange(filter, t.Order)
	if len(rows) == 0 {
		return nil
	}
	heading, lines := new(view.Grid).Draw(t, rows, nil, math.MaxInt32)
	return append([]view.Line{heading}, lines...)
}

func writeLines(w io.Writer, lines []view.Line) error {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintln(&text, strings.TrimRight(line.String(), " "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
