package view

import "slices"

const columnGap = 2

// Grid lines up a table's cells. Kept from one frame to the next, its columns only ever grow,
// so that they do not jump about.
type Grid struct {
	wanted, given []int
}

// Draw returns the heading and the rows, within width. With marked set, the heading shows the order.
func (g *Grid) Draw(t *Table, rows []int, marked *Order, width int) (heading Line, lines []Line) {
	if len(g.wanted) != len(t.Columns) {
		g.wanted = make([]int, len(t.Columns))
	}
	cells := make([][]Line, len(rows)+1)
	sorted := -1
	for i, column := range t.Columns {
		title := Word(Faint, column.Title)
		if marked != nil && marked.Column == i {
			sorted, title = i, Word(Strong, column.Title+"↑")
			if marked.Descending {
				title = Word(Strong, column.Title+"↓")
			}
		}
		cells[0] = append(cells[0], title)
		for n, row := range rows {
			cells[n+1] = append(cells[n+1], column.Cell(row))
		}
		for _, row := range cells {
			g.wanted[i] = max(g.wanted[i], row[i].Width())
		}
	}
	g.share(t.Columns, sorted, width)
	for _, row := range cells {
		lines = append(lines, g.line(t.Columns, row).Cut(width))
	}
	return lines[0], lines[1:]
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

func (g *Grid) line(columns []Column, cells []Line) Line {
	var line Line
	for i, cell := range cells {
		if g.given[i] == 0 {
			continue
		}
		if len(line) > 0 {
			line = append(line, spaces(columnGap)...)
		}
		if columns[i].Numeric {
			line = append(line, Spread(nil, cell, g.given[i])...)
		} else {
			line = append(line, cell.Fit(g.given[i])...)
		}
	}
	return line
}
