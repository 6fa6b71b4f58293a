package rig

import (
	"context"
	"crypto/rand"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// Do runs a function under a hold, as Lock.Do does.
type Do func(context.Context, func(context.Context) error) error

// Primitive is one of the ways to run a function alone.
type Primitive struct {
	Name string
	Kind store.Kind
	// On makes one handle of the name, whose calls wait until their context ends.
	On func(c *sdk.Client, name string, opts ...sdk.Option) Do
}

// Resource is the queue in which a caller waits.
func (p Primitive) Resource(name string) store.Resource {
	return store.Resource{Kind: p.Kind, Name: name}
}

func patient(opts []sdk.Option) []sdk.Option {
	return append([]sdk.Option{sdk.WithWait(sdk.Forever)}, opts...)
}

// Primitives lists them all.
var Primitives = []Primitive{
	{"Lock", store.KindLock, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		return c.Lock(name, patient(opts)...).Do
	}},
	{"Semaphore", store.KindSemaphore, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		return c.Semaphore(name, 1, patient(opts)...).Do
	}},
	{"RWLock", store.KindLock, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		return c.RWLock(name, patient(opts)...).Write().Do
	}},
	{"MultiLock", store.KindLock, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		return c.MultiLock([]string{"sorts last", name}, patient(opts)...).Do
	}},
	{"Election", store.KindElection, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		election := c.Election(name, opts...)
		return func(ctx context.Context, fn func(context.Context) error) error { return election.Lead(ctx, "me", fn) }
	}},
	{"Once", store.KindOnce, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		return func(ctx context.Context, fn func(context.Context) error) error {
			return Err(c.Once(ctx, name, rand.Text(), fn, opts...))
		}
	}},
	{"Guard", store.KindLock, func(c *sdk.Client, name string, opts ...sdk.Option) Do {
		type work = func(context.Context) error
		guarded := sdk.Guard(c, func(work) string { return name },
			func(ctx context.Context, fn work) (struct{}, error) { return struct{}{}, fn(ctx) }, patient(opts)...)
		return func(ctx context.Context, fn work) error { return Err(guarded(ctx, fn)) }
	}},
}

// Nothing is work that succeeds at once.
func Nothing(context.Context) error { return nil }
