// Package connect turns cocotop's connection flags into an open store. It is the only part of
// cocotop that chooses between kinds of store.
package connect

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/sdk/store"
)

// Store is a store that cocotop can both use and inspect.
type Store interface {
	store.Store
	store.Inspector
}

// Conn is an open store.
type Conn struct {
	Store Store
	// Endpoint and Prefix say what was opened. They hold no password.
	Endpoint, Prefix string
	// Timeout bounds one request of a command.
	Timeout time.Duration
	// Close ends the connection.
	Close func()
}

// Explain adds to err the place that gave it.
func (c *Conn) Explain(err error) error {
	return fmt.Errorf("prefix %q at %s: %w", c.Prefix, c.Endpoint, err)
}

// Flags are the options that every command shares.
type Flags struct {
	prefix string
	etcd   etcdFlags
}

// AddFlags registers the flags in set.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{}
	set.StringVar(&f.prefix, "prefix", etcdstore.DefaultPrefix, "the prefix that the programs gave their store")
	f.etcd.register(set)
	return f
}

// Open connects, once the flags are parsed. If the server does not answer within the dial
// time-out, the error says why.
func (f *Flags) Open(ctx context.Context) (*Conn, error) {
	return f.etcd.open(ctx, f.prefix)
}
