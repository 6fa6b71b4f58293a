package view

import (
	"maps"
	"math/bits"
	"slices"
	"sync"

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
	rows := make([]int, t.Len)
	inParallel(t.Len, func(row int) {
		if rows[row] = row; f != (Filter{}) && !t.Matches(row, f) {
			rows[row] = -1
		}
	})
	rows = slices.DeleteFunc(rows, func(row int) bool { return row < 0 })
	if len(rows) < 2 {
		return rows
	}
	rank := t.Columns[order.Column].Rank
	if rank == nil {
		rank = rankByText(rows, t.Columns[order.Column].Text)
	}
	// Each row becomes one number, with its rank above its place, which is what keeps 100,000 rows
	// quick. Ranks that span too much for that lose their lowest bits: for a time, microseconds.
	keys := make([]uint64, len(rows))
	inParallel(len(rows), func(i int) {
		if keys[i] = uint64(rank(rows[i])) ^ 1<<63; order.Descending {
			keys[i] = ^keys[i]
		}
	})
	least, rowBits := slices.Min(keys), bits.Len(uint(t.Len))
	lost := max(bits.Len64(slices.Max(keys)-least)+rowBits-64, 0)
	for i, row := range rows {
		keys[i] = (keys[i]-least)>>lost<<rowBits | uint64(row)
	}
	slices.Sort(keys)
	for i, key := range keys {
		rows[i] = int(key & (1<<rowBits - 1))
	}
	return rows
}

// rankByText sorts only the distinct texts, which are usually few.
func rankByText(rows []int, text func(row int) string) func(row int) int64 {
	texts, ranks := make([]string, rows[len(rows)-1]+1), map[string]int64{}
	inParallel(len(rows), func(i int) { texts[rows[i]] = text(rows[i]) })
	for _, row := range rows {
		ranks[texts[row]] = 0
	}
	for rank, text := range slices.Sorted(maps.Keys(ranks)) {
		ranks[text] = int64(rank)
	}
	return func(row int) int64 { return ranks[texts[row]] }
}

// inParallel calls do for 0 to n-1. Visiting every row is mostly waiting for memory.
func inParallel(n int, do func(i int)) {
	const part = 16384
	var parts sync.WaitGroup
	for from := 0; from < n; from += part {
		parts.Go(func() {
			for i := from; i < min(from+part, n); i++ {
				do(i)
			}
		})
	}
	parts.Wait()
}

func ownOrder(row int) int64 { return int64(row) }
