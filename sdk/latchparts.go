package sdk

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coco/coco/sdk/store"
)

// An anonymous event is stored as a part that is the mark and so many random characters. A user's part that looks
// like one, with any number of marks, is stored with one mark more. Every other part is stored as it is.
const (
	anonymousMark     = "#"
	anonymousLength   = 26
	anonymousAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)

func newAnonymousPart() string { return anonymousMark + rand.Text()[:anonymousLength] }

// marksOf returns the number of marks of a part that looks anonymous, and 0 for any other.
func marksOf(part string) int {
	rest := strings.TrimLeft(part, anonymousMark)
	if len(rest) != anonymousLength || strings.Trim(rest, anonymousAlphabet) != "" {
		return 0
	}
	return len(part) - len(rest)
}

// storedPart returns what the store keeps for a user's part.
func storedPart(part string) string {
	if marksOf(part) > 0 {
		return anonymousMark + part
	}
	return part
}

// namedPart undoes storedPart. It reports false for an anonymous event.
func namedPart(stored string) (string, bool) {
	if marks := marksOf(stored); marks > 0 {
		return strings.TrimPrefix(stored, anonymousMark), marks > 1
	}
	return stored, true
}

// Parts returns the parts of [Latch.CountDownOnce] that have counted, sorted, so that a coordinator can
// name those that are missing. Calls of [Latch.CountDown] have no name, and are left out. A part that counts
// during the call may or may not be listed. It works on a latch that has failed, too.
//
// If the store is no [store.PartLister], the error matches [ErrUnavailable] and [errors.ErrUnsupported].
func (l *Latch) Parts(ctx context.Context) ([]string, error) {
	if l.isZero() {
		return nil, errNilLatch
	}
	parts, err := l.listParts(ctx)
	if err != nil {
		return nil, l.handle.fail("list the parts of", err)
	}
	slices.Sort(parts)
	return slices.Compact(parts), nil
}

func (l *Latch) listParts(ctx context.Context) (parts []string, _ error) {
	c := l.handle.client
	lister, ok := store.As[store.PartLister](c.store.Store)
	if !ok {
		return nil, unavailable(fmt.Errorf("%w: %T is no store.PartLister", errors.ErrUnsupported, c.store.Store))
	}
	// Each page is a call of its own, with its own time and retries.
	for cursor := ""; ; {
		var page []string
		var next string
		err := c.ask(ctx, "latch", func(ctx context.Context) (err error) {
			page, next, err = lister.ListParts(ctx, l.stored, cursor)
			return err
		})
		if err != nil {
			return nil, l.note(store.Latch{}, err)
		}
		for _, stored := range page {
			if part, named := namedPart(stored); named {
				parts = append(parts, part)
			}
		}
		if cursor = next; cursor == "" {
			return parts, nil
		}
	}
}
