package sdk

// A nil or zero value of this package's types, such as the result of a failed call or a field
// that was never set, returns one of these from every method that can fail, and never panics.
var (
	errNilClient = invalid("the client is nil, or was not made by New")
	errNilHandle = invalid("the handle is nil, or was not made by a client")
	errNilHold   = &opError{"use", label("hold"), invalid("the hold is nil, or was not acquired")}
	errNilLatch  = &opError{"use", label("latch"), errNilHandle}
)

// orZero lets a method treat a nil receiver as it does a zero one.
func orZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

func (c *Client) isZero() bool { return c == nil || c.store.Store == nil }

func (h *Hold) isZero() bool { return h == nil || h.client == nil }

func (l *Latch) isZero() bool { return l == nil || l.handle.isZero() }

func (h *handle) isZero() bool { return h.settings == nil }
