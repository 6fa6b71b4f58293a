package store_test

import (
	"testing"

	"github.com/coco/coco/sdk/store"
)

// complete has the optional interfaces that As treats differently. None is ever called.
type complete struct {
	store.Store
	store.Notifier
	store.SelfChecker
	store.TurnWaiter
	store.CrowdWatcher
	store.Reaper
}

type wrapper struct{ store.Store }

func (w wrapper) Unwrap() store.Store { return w.Store }

type notifyingWrapper struct {
	wrapper
	store.Notifier
}

// source returns the store on which As finds T, or nil.
func source[T any](s store.Store) any {
	if found, ok := store.As[T](s); ok {
		return found
	}
	return nil
}

func TestAs(t *testing.T) {
	inner := &complete{}
	notifying := &notifyingWrapper{wrapper: wrapper{inner}}
	for name, c := range map[string]struct {
		store store.Store
		// Where each is found. An extension is a SelfChecker, a TurnWaiter or a CrowdWatcher.
		notifier, extensions, reaper any
	}{
		"the store itself":               {inner, inner, inner, inner},
		"two wrappers":                   {wrapper{wrapper{inner}}, inner, inner, inner},
		"a wrapper without Unwrap":       {wrapper{struct{ store.Store }{inner}}, nil, nil, nil},
		"a wrapper with its own watches": {wrapper{notifying}, notifying, nil, inner},
		"a wrapper of nothing":           {wrapper{}, nil, nil, nil},
		"no store":                       {nil, nil, nil, nil},
	} {
		got := [...]any{
			source[store.Notifier](c.store), source[store.SelfChecker](c.store),
			source[store.TurnWaiter](c.store), source[store.CrowdWatcher](c.store), source[store.Reaper](c.store),
		}
		if want := [...]any{c.notifier, c.extensions, c.extensions, c.extensions, c.reaper}; got != want {
			t.Errorf("%s: As found %#v, want %#v", name, got, want)
		}
	}
}
