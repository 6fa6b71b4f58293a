package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

// Table describes rows by number, and builds only those that are drawn.
type Table struct {
	Len     int
	Columns []Column
	// Order is how it starts out.
	Order Order

	Row     func(row int) Row
	Matches func(row int, f Filter) bool
}

// Row is what a row stands for.
type Row struct {
	// ID stays the same from one snapshot to the next.
	ID RowID
	// Opens is the page that has more.
	Opens Target
	// Claim is what evicting this row would hit, if anything.
	Claim *watch.Claim
}

// RowID is comparable, and its zero value names no row.
type RowID struct {
	resource store.Resource
	lease    store.LeaseID
	number   int64
	key      string
}

// Column is one column of a table.
type Column struct {
	Title string
	Cell  func(row int) Line
	// Rank sorts the column; without it, Text does.
	Rank func(row int) int64
	Text func(row int) string
	// Numeric columns are aligned right. They and Urgent ones sort downward at first.
	Numeric, Urgent bool
	// Squeeze is the width that it may be cut down to. Zero is never cut.
	Squeeze int
	// Spare says how soon a narrow screen drops it: the highest goes first, and zero never.
	Spare int
}

func textColumn(title string, squeeze, spare int, text func(row int) string) Column {
	return Column{Title: title, Squeeze: squeeze, Spare: spare, Text: text, Cell: func(row int) Line { return orNone(text(row)) }}
}

func numberColumn(title string, spare int, n func(row int) int) Column {
	return Column{
		Title: title, Spare: spare, Numeric: true,
		Cell: func(row int) Line { return number(n(row)) },
		Rank: func(row int) int64 { return int64(n(row)) },
	}
}

// Order says how rows are sorted.
type Order struct {
	Column     int
	Descending bool
}

// By is the order that a column starts in.
func (t *Table) By(column int) Order {
	return Order{column, t.Columns[column].Numeric || t.Columns[column].Urgent}
}

// Arrange returns the rows that pass the filter, in order. Ties keep the table's own order.
func (t *Table) Arrange(f Filter, order Order) []int {
	rows := make([]int, 0, t.Len)
	for row := range t.Len {
		if f == (Filter{}) || t.Matches(row, f) {
			rows = append(rows, row)
		}
	}
	if len(rows) < 2 {
		return rows
	}
	rank := t.Columns[order.Column].Rank
	if rank == nil {
		rank = rankByText(rows, t.Columns[order.Column].Text)
	}
	// Each rank is worked out once, which is what keeps 100,000 rows quick.
	type ranked struct {
		rank int64
		row  int
	}
	sorted := make([]ranked, len(rows))
	for i, row := range rows {
		if sorted[i] = (ranked{rank(row), row}); order.Descending {
			sorted[i].rank = ^sorted[i].rank
		}
	}
	slices.SortFunc(sorted, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return a.row - b.row
	})
	for i := range sorted {
		rows[i] = sorted[i].row
	}
	return rows
}

// rankByText sorts only the distinct texts, which are usually few.
func rankByText(rows []int, text func(row int) string) func(row int) int64 {
	ranks := map[string]*int64{}
	of := make([]*int64, rows[len(rows)-1]+1)
	for _, row := range rows {
		text := text(row)
		if of[row] = ranks[text]; of[row] == nil {
			of[row] = new(int64)
			ranks[text] = of[row]
		}
	}
	for rank, text := range slices.Sorted(maps.Keys(ranks)) {
		*ranks[text] = int64(rank)
	}
	return func(row int) int64 { return *of[row] }
}

func ownOrder(row int) int64 { return int64(row) }
