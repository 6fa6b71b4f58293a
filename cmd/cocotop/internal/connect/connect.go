// Package connect turns cocotop's connection flags into an open store. It is the only part of
// cocotop that chooses between kinds of store.
package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/coco/coco/etcdstore"
	"github.com/coco/coco/redisstore"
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
	set    *pflag.FlagSet
	prefix string
	etcd   etcdFlags
	redis  redisFlags
}

// AddFlags registers the flags in set.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set}
	set.StringVar(&f.prefix, "prefix", "",
		fmt.Sprintf("the prefix that the programs gave their store (default %q, or %q on Redis)", etcdstore.DefaultPrefix, redisstore.DefaultPrefix))
	f.etcd.register(set)
	f.redis.register(set)
	return f
}

// Open connects, once the flags are parsed. If the server does not answer within the dial
// time-out, the error says why.
func (f *Flags) Open(ctx context.Context) (*Conn, error) {
	spec := &f.etcd.spec
	switch err := f.etcd.readEnvironment(); {
	case err != nil:
		return nil, FlagError{err}
	case spec.DialTimeout <= 0 || spec.RequestTimeout <= 0:
		return nil, FlagError{errors.New("--dial-timeout and --command-timeout must be above zero")}
	case !f.set.Changed("redis"):
		return f.etcd.open(ctx, f.prefixOr(etcdstore.DefaultPrefix))
	case f.set.Changed("endpoints") || f.set.Changed("user") || f.set.Changed("password"):
		return nil, FlagError{errors.New("--endpoints, --user and --password are for etcd; with --redis they go in the URL")}
	}
	return f.redis.open(ctx, f.prefixOr(redisstore.DefaultPrefix), &f.etcd)
}

// prefixOr keeps an empty prefix that was given, for the store to refuse.
func (f *Flags) prefixOr(standard string) string {
	if f.set.Changed("prefix") {
		return f.prefix
	}
	return standard
}

// FlagError is a failure that lies in the flags, and not with the server.
type FlagError struct{ error }
