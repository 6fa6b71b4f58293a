package store

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoStray means that a key has no record, or one that the store can read.
var ErrNoStray = errors.New("no unreadable record has this key")

// Stray is a record that lies among the store's own and cannot be read.
type Stray struct {
	Key     string
	Problem string
}

// StrayError is the failure of a call that needed a record and could not read it, as that of a
// latch or a run. It matches ErrRefused.
type StrayError struct{ Stray }

func (e *StrayError) Error() string {
	return fmt.Sprintf("%v: the record at key %q cannot be read (%s); unless a newer Coco wrote it, remove it with `cocotop remove KEY`",
		ErrRefused, e.Key, e.Problem)
}

func (e *StrayError) Unwrap() error { return ErrRefused }

// StrayRemover is a [Store] from which an operator can remove what it cannot read. It is optional:
// only cocotop needs it.
type StrayRemover interface {
	// RemoveStray removes the record with the Key of a [Stray], but only while it still cannot be
	// read, atomically. It returns ErrNoStray for any other key, and so never touches a good record or
	// a key outside the store. An unreadable claim is no Stray: [Inspector.Evict] removes that.
	RemoveStray(ctx context.Context, key string) error
}
