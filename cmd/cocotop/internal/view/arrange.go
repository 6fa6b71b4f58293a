package view

import (
	"context"
	"iter"
	"math/bits"
	"runtime"
	"slices"
	"strings"
)

// Arrange returns the rows that pass the filter, in order. Ties keep the table's own order.
func (t *Table) Arrange(f Filter, order Order) []int {
	return t.ArrangeContext(context.Background(), f, order)
}

// ArrangeContext is Arrange, but gives up and returns nil once ctx has ended.
func (t *Table) ArrangeContext(ctx context.Context, f Filter, order Order) []int {
	rows := make([]int, 0, t.Len)
	for row := range politely(ctx, t.Len) {
		if f == (Filter{}) || t.Matches(row, f) {
			rows = append(rows, row)
		}
	}
	if len(rows) > 1 {
		sortByRank(rows, t.Columns[order.Column].ranks(ctx, rows), order.Descending)
	}
	if ctx.Err() != nil {
		return nil
	}
	return rows
}

// politely counts up to n, unless ctx ends. It yields the processor as it goes, or the answer to
// a key could wait for the whole of this goroutine's time slice.
func politely(ctx context.Context, n int) iter.Seq[int] {
	const stretch = 4096
	return func(yield func(int) bool) {
		for i := range n {
			if i%stretch == stretch-1 {
				if runtime.Gosched(); ctx.Err() != nil {
					return
				}
			}
			if !yield(i) {
				return
			}
		}
	}
}

// ranks has a number for each of rows, that sorts as its cell does.
func (c *Column) ranks(ctx context.Context, rows []int) []uint64 {
	ranks := make([]uint64, len(rows))
	if c.Rank != nil {
		for i := range politely(ctx, len(rows)) {
			ranks[i] = uint64(c.Rank(rows[i])) ^ 1<<63
		}
		return ranks
	}
	// Only the distinct texts are sorted, as they are usually few.
	type distinct struct {
		text   string
		number uint64
	}
	var texts []distinct
	numbers := map[string]uint64{}
	for i := range politely(ctx, len(rows)) {
		text := c.Text(rows[i])
		number, seen := numbers[text]
		if !seen {
			number = uint64(len(texts))
			numbers[text], texts = number, append(texts, distinct{text, number})
		}
		ranks[i] = number
	}
	slices.SortFunc(texts, func(a, b distinct) int { return strings.Compare(a.text, b.text) })
	rankOf := make([]uint64, len(texts))
	for rank, text := range texts {
		rankOf[text.number] = uint64(rank)
	}
	for i, number := range ranks {
		ranks[i] = rankOf[number]
	}
	return ranks
}

// sortByRank sorts rows, which must be rising, and overwrites ranks. Each row becomes one number,
// with its rank above its own, which is what keeps 100,000 rows quick. Ranks that span too much
// for that lose their lowest bits: for a time, microseconds.
func sortByRank(rows []int, ranks []uint64, descending bool) {
	least, most := slices.Min(ranks), slices.Max(ranks)
	if least == most {
		return
	}
	rowBits := bits.Len(uint(rows[len(rows)-1]))
	lost := max(bits.Len64(most-least)+rowBits-64, 0)
	for i, row := range rows {
		rank := ranks[i] - least
		if descending {
			rank = most - ranks[i]
		}
		ranks[i] = rank>>lost<<rowBits | uint64(row)
	}
	slices.Sort(ranks)
	for i, key := range ranks {
		rows[i] = int(key & (1<<rowBits - 1))
	}
}
