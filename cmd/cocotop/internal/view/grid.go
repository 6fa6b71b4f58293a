package view

import (
	"iter"
	"slices"
)

const columnGap = 2

// Grid lines up a table's cells. Kept from one frame to the next, its columns only ever grow,
// so that they do not jump about.
type Grid struct {
	wanted, given []int
}

// Mark shows in a heading which column the rows are sorted by.
type Mark struct {
	Order
	// Pending means that they are not in that order yet.
	Pending bool
}

func (m *Mark) sign() string {
	switch {
	case m.Pending:
		return "…"
	case m.Descending:
		return "↓"
	}
	return "↑"
}

// Draw yields the heading and then the rows, within width. With marked set, the heading shows
// the order. Cells are built once to measure and once to draw, so a long table is never in memory.
func (g *Grid) Draw(t *Table, rows []int, marked *Mark, width int) iter.Seq[Line] {
	if len(g.wanted) != len(t.Columns) {
		g.wanted = make([]int, len(t.Columns))
	}
	titles, sorted := make([]Line, len(t.Columns)), -1
	for i, column := range t.Columns {
		titles[i] = Word(Faint, column.Title)
		if marked != nil && marked.Column == i {
			sorted, titles[i] = i, Word(Strong, column.Title+marked.sign())
		}
		g.wanted[i] = max(g.wanted[i], titles[i].Width())
	}
	g.measure(t, rows)
	g.share(t.Columns, sorted, width)
	return func(yield func(Line) bool) {
		if !yield(g.line(t, nil, func(i int) Line { return titles[i] }).Cut(width)) {
			return
		}
		for _, row := range rows {
			if !yield(g.line(t, t.Summary.of(row), func(i int) Line { return t.Columns[i].Cell(row) }).Cut(width)) {
				return
			}
		}
	}
}

// measure widens the first column under a summary by what the summary lacks.
func (g *Grid) measure(t *Table, rows []int) {
	widest := 0
	for _, row := range rows {
		summary := t.Summary.of(row)
		widest = max(widest, summary.Width())
		for i := range t.Columns {
			if summary == nil || !t.Summary.covers(i) {
				g.wanted[i] = max(g.wanted[i], t.Columns[i].Cell(row).Width())
			}
		}
	}
	if widest > 0 {
		g.wanted[t.Summary.First] += max(widest-together(g.wanted[t.Summary.First:t.Summary.Last+1]), 0)
	}
}

// together is the width of neighbouring columns and the gaps between them. One of no width was dropped.
func together(widths []int) int {
	total := 0
	for _, width := range widths {
		if width > 0 {
			total += width + columnGap
		}
	}
	return max(total-columnGap, 0)
}

// share squeezes the columns, drops the least useful until the rest fit, and gives out what
// is left. The sorted column is never dropped.
func (g *Grid) share(columns []Column, sorted, width int) {
	g.given = slices.Clone(g.wanted)
	left := width + columnGap
	for i, column := range columns {
		if column.Squeeze > 0 {
			g.given[i] = min(g.given[i], column.Squeeze)
		}
		left -= g.given[i] + columnGap
	}
	for left < 0 {
		drop := -1
		for i, column := range columns {
			if g.given[i] > 0 && i != sorted && column.Spare > 0 && (drop < 0 || column.Spare > columns[drop].Spare) {
				drop = i
			}
		}
		if drop < 0 {
			return
		}
		left += g.given[drop] + columnGap
		g.given[drop] = 0
	}
	for grew := true; grew; {
		grew = false
		for i := range columns {
			if left > 0 && g.given[i] > 0 && g.given[i] < g.wanted[i] {
				g.given[i]++
				left--
				grew = true
			}
		}
	}
}

func (g *Grid) line(t *Table, summary Line, cell func(column int) Line) Line {
	line, owed := make(Line, 0, 2*len(t.Columns)), 0
	for i, width := range g.given {
		var text Line
		numeric := false
		switch {
		case summary == nil || !t.Summary.covers(i):
			text, numeric = cell(i), t.Columns[i].Numeric
		case i == t.Summary.First:
			text, width = summary, together(g.given[i:t.Summary.Last+1])
		default:
			continue
		}
		if width == 0 {
			continue
		}
		text = text.Cut(width)
		before, after := 0, width-text.Width()
		if numeric {
			before, after = after, before
		}
		line, owed = append(append(line, spaces(owed+before)), text...), after+columnGap
	}
	return line
}
