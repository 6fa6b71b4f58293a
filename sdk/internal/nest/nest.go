// Package nest orders the holds that re-enter one hold. They form a tree, whose root is the hold that
// came from the store. Each write hold is a read-write lock for the holds under it, so goroutines that
// share its context exclude each other just as they would without it.
//
// Nothing here blocks, and nothing is safe for concurrent use: the caller guards a whole tree with one mutex.
package nest

import (
	"errors"

	"github.com/coco/coco/internal/list"
)

var (
	// ErrUpgrade means that a write hold was asked for under read holds alone.
	ErrUpgrade = errors.New("there is no write hold to re-enter")
	// ErrDeadlock means that a reader asked to write while another reader waits to do the same.
	ErrDeadlock = errors.New("another reader of the nest waits to do the same")
)

// Node is one hold's place in the tree.
type Node struct {
	parent *Node
	read   bool
	// ended says that the node takes no new children, and released that its holder is done with it.
	ended, released bool
	// children counts the nodes that have entered under this one and are not done.
	children int

	// gate is the nearest write hold above, whose lock this node takes. It is nil if there is none.
	gate *Node
	// ownReaders counts the read holds between gate and this node. They do not keep it out.
	ownReaders int
	// place is set while the node is in gate's line, and ready is closed when it need wait no longer.
	place *list.Element[*Node]
	ready chan struct{}

	// The lock of a write hold. Its line is oldest first, but nodes under a reader are at the front,
	// as they are part of work that is already inside.
	writer  bool
	readers int
	line    list.List[*Node]
}

// Root returns the node of a hold that came from the store.
func Root(read bool) *Node { return &Node{read: read} }

// Enter returns a new child of n, which may have to wait. Once [Node.Ready] is closed, or sooner if
// the caller gives up, it must call [Node.StopWaiting].
func (n *Node) Enter(read bool) (*Node, error) {
	child := &Node{parent: n, read: read, gate: n, ready: make(chan struct{})}
	if n.read {
		child.gate, child.ownReaders = n.gate, n.ownReaders+1
	}
	switch g := child.gate; {
	case g == nil && !read:
		return nil, ErrUpgrade
	case g == nil:
		child.enter()
		return child, nil
	case child.ownReaders == 0:
		child.place = g.line.PushBack(child)
	case !read && g.hasWriterBeside(n):
		return nil, ErrDeadlock
	default:
		child.place = g.line.PushFront(child)
	}
	child.gate.admit()
	return child, nil
}

// Ready is closed when the node has entered, or when its parent has ended.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Waiting reports whether the node has yet to enter.
func (n *Node) Waiting() bool { return n.place != nil }

// StopWaiting reports whether the node has entered, and must be released. If not, it leaves the line.
func (n *Node) StopWaiting() (entered bool) {
	if !n.Waiting() {
		return true
	}
	n.gate.line.Remove(n.place)
	n.gate.admit()
	return false
}

func (n *Node) enter() {
	n.place = nil
	n.parent.children++
	close(n.ready)
}

// hasWriterBeside reports whether a writer under another read hold waits for this reader to leave.
func (n *Node) hasWriterBeside(reader *Node) bool {
	for other := range n.line.All {
		if other.ownReaders == 0 {
			break
		}
		if !other.read && !other.parent.within(reader) && !reader.within(other.parent) {
			return true
		}
	}
	return false
}

func (n *Node) within(outer *Node) bool {
	for n != nil && n != outer {
		n = n.parent
	}
	return n != nil
}

// admit lets in those of n's line whose turn has come.
func (n *Node) admit() {
	blocked := false
	for next := range n.line.All {
		switch {
		case n.writer, blocked && next.ownReaders == 0:
			return
		case next.parent.ended:
			// It has been woken, and is about to stop waiting.
		case next.read || n.readers == next.ownReaders:
			n.line.Remove(next.place)
			n.count(next, 1)
			next.enter()
		default:
			blocked = true
		}
	}
}

func (n *Node) count(inside *Node, by int) {
	if inside.read {
		n.readers += by
	} else {
		n.writer = by > 0
	}
}

// End wakes the children that wait to enter n. None of them will.
func (n *Node) End() {
	g := n
	if n.read {
		g = n.gate
	}
	if !n.ended && g != nil {
		for waiter := range g.line.All {
			if n != g && waiter.ownReaders == 0 {
				break // The rest of the line is directly under g.
			}
			if waiter.parent == n {
				close(waiter.ready)
			}
		}
	}
	n.ended = true
}

// Release is for a node that has entered and ended, and reports whether the whole tree is now released.
// A node keeps its place inside its gate until all the nodes under it are released too.
func (n *Node) Release() (last bool) {
	for n.released = true; n.released && n.children == 0; n = n.parent {
		if n.parent == nil {
			return true
		}
		n.parent.children--
		if n.gate != nil {
			n.gate.count(n, -1)
			n.gate.admit()
		}
	}
	return false
}
