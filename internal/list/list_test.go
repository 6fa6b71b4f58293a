package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/coco/coco/internal/list"
)

func TestAListKeepsTheOrderOfASliceInBothDirections(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l list.List[int]
	var elements []*list.Element[int]
	for step := range 2000 {
		switch choice := random.IntN(4); {
		case choice == 0:
			elements = slices.Insert(elements, 0, l.PushFront(step))
		case choice == 1:
			elements = append(elements, l.PushBack(step))
		case len(elements) > 0:
			i := random.IntN(len(elements))
			l.Remove(elements[i])
			elements = slices.Delete(elements, i, i+1)
		}
		var want, backward []int
		for _, e := range elements {
			want = append(want, e.Value)
		}
		for e := l.Back(); e != nil; e = e.Prev() {
			backward = slices.Insert(backward, 0, e.Value)
		}
		if forward := slices.Collect(l.All); !slices.Equal(forward, want) || !slices.Equal(backward, want) || l.Len() != len(want) {
			t.Fatalf("step %d: forward %v, backward %v and length %d, want %v", step, forward, backward, l.Len(), want)
		}
	}
}
