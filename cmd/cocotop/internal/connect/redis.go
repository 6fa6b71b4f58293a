package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/coco/coco/internal/dial"
	"github.com/coco/coco/redisstore"
)

// errRedisURL quotes nothing, as the URL may have a password anywhere.
var errRedisURL = errors.New("--redis must be redis[s]://[user:password@]host[:port][/db][?master_name=NAME&addr=host:port], " +
	"with special characters percent-encoded")

type redisFlags struct {
	url         string
	maxLease    time.Duration
	restartWait bool
}

func (f *redisFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.url, "redis", "", "use Redis at this URL and not etcd; a password may also be in REDISCLI_AUTH")
	set.DurationVar(&f.maxLease, "redis-max-lease", redisstore.DefaultMaxLease, "the longest lease that the programs allow on Redis")
	set.BoolVar(&f.restartWait, "redis-restart-wait", true, "take no lock for that long after Redis restarts or fails over")
}

// parse gives one meaning to a URL whether it is a server's, a Cluster's or a sentinel's. The
// Redis client has a parser for each, and they differ on whose the password is.
func (f *redisFlags) parse() (options redis.UniversalOptions, secure bool, _ error) {
	u, err := url.Parse(f.url)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return options, false, errRedisURL
	}
	query := u.Query()
	password, _ := u.User.Password()
	options = redis.UniversalOptions{
		Addrs:    append([]string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}, query["addr"]...),
		Username: u.User.Username(), Password: cmp.Or(password, os.Getenv("REDISCLI_AUTH")),
		MasterName: query.Get("master_name"), SentinelPassword: query.Get("sentinel_password"),
	}
	for _, known := range []string{"addr", "master_name", "sentinel_password"} {
		query.Del(known)
	}
	if options.DB, err = strconv.Atoi(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0")); err != nil || len(query) > 0 {
		return options, false, errRedisURL
	}
	return options, u.Scheme == "rediss", nil
}

// open shares the time-outs and the TLS files with etcd's flags.
func (f *redisFlags) open(ctx context.Context, prefix string, shared *etcdFlags) (*Conn, error) {
	options, secure, err := f.parse()
	if err == nil && secure {
		if options.TLSConfig, err = dial.TLS(shared.secure.Cacert, shared.secure.Cert, shared.secure.Key); err == nil {
			options.TLSConfig.InsecureSkipVerify = shared.secure.InsecureSkipVerify
		}
	}
	if err != nil {
		return nil, FlagError{err}
	}
	logging.Disable() // The client would write over the screen.
	endpoint := strings.Join(options.Addrs, ",")
	client, err := dial.Redis(ctx, options, shared.spec.DialTimeout)
	if err != nil {
		return nil, fmt.Errorf("connect to Redis at %s: %w", endpoint, err)
	}
	storeOptions := []redisstore.Option{redisstore.WithPrefix(prefix), redisstore.WithMaxLease(f.maxLease)}
	if !f.restartWait {
		storeOptions = append(storeOptions, redisstore.WithoutRestartWait())
	}
	closeClient := func() { _ = client.Close() }
	st, err := redisstore.New(client, storeOptions...)
	if err != nil {
		closeClient()
		return nil, FlagError{err}
	}
	return &Conn{Store: st, Endpoint: "redis://" + endpoint, Prefix: prefix, Timeout: shared.spec.RequestTimeout, Close: closeClient}, nil
}
