package main

import (
	"errors"
	"fmt"
	"strings"
)

const failedCell = "failed"

// table answers one question, with one figure to a column. A suite fills several from one run, so
// they are printed at its end.
type table struct {
	question string
	columns  []string
	rows     [][]string
	failures []error
}

func newTable(question string, columns ...string) *table {
	return &table{question: question, columns: columns}
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// cell returns text, unless the measurement failed. Then the error is printed under the table.
func (t *table) cell(what, text string, err error) string {
	if err == nil {
		return text
	}
	t.failures = append(t.failures, fmt.Errorf("%s: %w", what, err))
	return failedCell
}

// print leaves out tables with no rows, and returns the failures of all.
func (p plan) print(tables ...*table) (failures error) {
	for _, t := range tables {
		if len(t.rows) == 0 {
			continue
		}
		fmt.Fprintf(p.out, "%s\n\n", t.question)
		p.tableHead(t.columns...)
		for _, row := range t.rows {
			p.tableRow(row...)
		}
		fmt.Fprintln(p.out)
		for _, err := range t.failures {
			fmt.Fprintf(p.out, "**Failed:** %s\n\n", strings.ReplaceAll(err.Error(), "\n", "; "))
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (p plan) tableHead(columns ...string) {
	p.tableRow(columns...)
	fmt.Fprintln(p.out, "|"+strings.Repeat("---|", len(columns)))
}

func (p plan) tableRow(cells ...string) { fmt.Fprintln(p.out, "| "+strings.Join(cells, " | ")+" |") }

func ratio(a, b float64) string { return figure(a/b) + "x" }
