package main

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/coco/coco/internal/sentinel"
	"github.com/coco/coco/redisstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// bufferSize is small, so that the number of pooled connections does not hide or mimic a leak.
const bufferSize = 2048

type redisStore struct {
	*redisstore.Store
	*mischief
}

func (s redisStore) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	return s.wrap(s.Store.Grant(ctx, owner, ttl))
}

// openRedis takes the address of the registers' own server. Under Sentinel there follow the master's name,
// and "given=own" for each server: the address that the sentinel gives out for it, and its own.
// The first link is the one to connect to.
func openRedis(links, args []string, m *mischief) (backend, error) {
	logging.Disable()
	leadsTo := map[string]string{}
	for _, pair := range slices.Concat(links, args) {
		if from, to, ok := strings.Cut(pair, "="); ok {
			leadsTo[from] = to
		}
	}
	first, _, _ := strings.Cut(links[0], "=")
	options := &redis.UniversalOptions{
		Addrs: []string{first}, ReadBufferSize: bufferSize, WriteBufferSize: bufferSize,
		PipelineReadBufferSize: bufferSize, PipelineWriteBufferSize: bufferSize,
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			for leadsTo[address] != "" {
				address = leadsTo[address]
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	var client redis.UniversalClient
	if len(args) > 1 {
		options.MasterName = args[1]
		client = sentinel.NewClient(options.Failover())
	} else {
		client = redis.NewClient(options.Simple())
	}
	client.AddHook(m)
	st, err := redisstore.New(client, redisstore.WithMaxLease(m.lease))
	registers := redis.NewClient(&redis.Options{Addr: args[0], MaxRetries: -1, ReadBufferSize: bufferSize, WriteBufferSize: bufferSize})
	return backend{redisStore{st, m}, tokenRegisters{registers}.open}, err
}

func (*mischief) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*mischief) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (m *mischief) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		send := func() error { return next(ctx, cmd) }
		if cmd.Name() != "evalsha" {
			return send()
		}
		args := slices.Clone(cmd.Args())
		return m.deliver(send, func(ctx context.Context) { _ = next(ctx, redis.NewCmd(ctx, args...)) })
	}
}

// tokenRegisters stand for a database that is fenced by token: it turns away a holder once it has
// met a later one.
type tokenRegisters struct{ client *redis.Client }

var fenced = redis.NewScript(`
if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'token') or 0) then return -1 end
redis.call('HSET', KEYS[1], 'token', ARGV[1])
if ARGV[2] then redis.call('HSET', KEYS[1], 'value', ARGV[2]) end
return tonumber(redis.call('HGET', KEYS[1], 'value') or 0)`)

func (r tokenRegisters) open(ctx context.Context, register string, hold *sdk.Hold) (int64, fencedWrite, error) {
	seen, err := fenced.Run(ctx, r.client, []string{register}, hold.Token()).Int64()
	return seen, func(ctx context.Context, value int64) (bool, error) {
		written, err := fenced.Run(ctx, r.client, []string{register}, hold.Token(), value).Int64()
		return written == value, err
	}, err
}
