package store

// Wrapper is a [Store] that passes calls on to another, for example to log or time them.
//
// Embedding a Store in a struct hides its optional interfaces, so the SDK would have to poll.
// Unwrap gives them back: [As] finds them on the wrapped store, and calls to them then go straight
// to that store, past the wrapper.
//
// That is only correct if both stores show the same names and results. A wrapper that changes
// either, such as one that puts a tenant in front of each name, must not have Unwrap unless it
// implements every optional interface of the wrapped store itself. Otherwise a waiter would
// write its claim to one queue and watch another.
type Wrapper interface {
	// Unwrap returns the wrapped store, and always the same one.
	Unwrap() Store
}

// As finds the optional interface T on s, or else on the first store down its chain of [Wrapper]s
// that has it, as [errors.As] does for errors.
//
// The search for a [SelfChecker], a [TurnWaiter] or a [CrowdWatcher] ends at the first [Notifier], because
// they all describe one set of watches. A wrapper that has watches of its own could lose a notification
// that the wrapped store delivered, so that store's promise to check its watches says nothing
// about them. Such a wrapper implements the others itself, or does without.
func As[T any](s Store) (T, bool) {
	for {
		found, ok := s.(T)
		wrapper, wraps := s.(Wrapper)
		_, notifies := s.(Notifier)
		if ok || !wraps || notifies && extendsNotifier[T]() {
			return found, ok
		}
		s = wrapper.Unwrap()
	}
}

func extendsNotifier[T any]() bool {
	switch any((*T)(nil)).(type) {
	case *SelfChecker, *TurnWaiter, *CrowdWatcher:
		return true
	}
	return false
}
