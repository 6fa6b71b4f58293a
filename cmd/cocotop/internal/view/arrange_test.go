package view

import (
	"cmp"
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestArrangeIsAFilterAndAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(rapid.StringMatching("[abc]{0,2}")).Draw(t, "texts")
		numbers := rapid.SliceOfN(rapid.IntRange(-3, 3), len(texts), len(texts)).Draw(t, "numbers")
		filter := NewFilter(rapid.SampledFrom([]string{"", "a"}).Draw(t, "filter"))
		order := Order{rapid.IntRange(0, 1).Draw(t, "column"), rapid.Bool().Draw(t, "descending")}
		table := Table{
			Len: len(texts),
			Columns: []Column{
				textColumn("TEXT", 0, 0, func(i int) string { return texts[i] }),
				numberColumn("NUMBER", 0, func(i int) int { return numbers[i] }),
			},
			Matches: func(i int, f Filter) bool { return f.in(texts[i]) },
		}
		var want []int
		for i := range texts {
			if filter.in(texts[i]) {
				want = append(want, i)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int {
			if order.Descending {
				a, b = b, a
			}
			return []int{cmp.Compare(texts[a], texts[b]), cmp.Compare(numbers[a], numbers[b])}[order.Column]
		})
		if got := table.Arrange(filter, order); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestArrangeGivesUpSoonAfterItsContextEnds(t *testing.T) {
	for _, filter := range []string{"", "a"} {
		ctx, cancel := context.WithCancel(t.Context())
		visits := 0
		visit := func(int) string {
			visits++
			cancel()
			return "a"
		}
		table := Table{
			Len: 100_000, Columns: []Column{textColumn("TEXT", 0, 0, visit)},
			Matches: func(i int, f Filter) bool { return f.in(visit(i)) },
		}
		if rows := table.ArrangeContext(ctx, NewFilter(filter), Order{}); rows != nil || visits > table.Len/10 {
			t.Errorf("filter %q: got %d rows after %d visits", filter, len(rows), visits)
		}
	}
}
