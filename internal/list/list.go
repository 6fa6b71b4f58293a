// Package list is a doubly linked list that, unlike container/list, knows the type of its values.
package list

// List is empty when it is zero.
type List[T any] struct {
	front, back *Element[T]
	length      int
}

// Element is one place in a list.
type Element[T any] struct {
	Value      T
	prev, next *Element[T]
}

// Next returns the element behind e, or nil.
func (e *Element[T]) Next() *Element[T] { return e.next }

// Prev returns the element ahead of e, or nil.
func (e *Element[T]) Prev() *Element[T] { return e.prev }

// Len counts the elements.
func (l *List[T]) Len() int { return l.length }

// Front returns the first element, or nil.
func (l *List[T]) Front() *Element[T] { return l.front }

// Back returns the last element, or nil.
func (l *List[T]) Back() *Element[T] { return l.back }

// PushFront adds v ahead of all others.
func (l *List[T]) PushFront(v T) *Element[T] { return l.insert(v, nil, l.front) }

// PushBack adds v behind all others.
func (l *List[T]) PushBack(v T) *Element[T] { return l.insert(v, l.back, nil) }

func (l *List[T]) insert(v T, prev, next *Element[T]) *Element[T] {
	e := &Element[T]{Value: v}
	l.join(prev, e)
	l.join(e, next)
	l.length++
	return e
}

// Remove takes out e, which must be in l.
func (l *List[T]) Remove(e *Element[T]) {
	l.join(e.prev, e.next)
	e.prev, e.next = nil, nil
	l.length--
}

// join makes neighbours of two elements. A nil one stands for that end of the list.
func (l *List[T]) join(prev, next *Element[T]) {
	if prev == nil {
		l.front = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.back = prev
	} else {
		next.prev = prev
	}
}

// All yields the values from front to back. The loop's body may remove the one that it was given.
func (l *List[T]) All(yield func(T) bool) {
	for e := l.front; e != nil; {
		next := e.next
		if !yield(e.Value) {
			return
		}
		e = next
	}
}
