package sdk

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Client is a process's connection to its locks. It is safe for concurrent use.
type Client struct {
	store    store.Store
	settings *settings
	// maxLease is the longest that the store grants.
	maxLease time.Duration
	owner    store.Owner
	report   reporter
	owners   ownerCache

	// life is the parent of all background work. It ends last of all in Close.
	life    context.Context
	endLife context.CancelFunc
	// serving ends as soon as Shutdown or Close is called.
	serving    context.Context
	endServing context.CancelFunc
	// stopped is closed when leases must end without delay, and closed when Close is done.
	stopped, closed chan struct{}

	// mu guards what follows, and the state of every call, lease, queue, claim and hold of the
	// client. It is never held across a call to the store, an observer or a logger.
	mu        sync.Mutex
	phase     phase
	calls     map[*call]struct{}
	current   map[leaseTerms]*lease    // where new claims go
	leases    map[store.LeaseID]*lease // granted and not yet closed
	queues    map[store.Resource]*queue
	latches   map[latchKey]*latchWatch
	reaper    reaper
	throttles throttles
	// running counts the claims that are held and whose Release has not returned.
	running int
	tasks   int
	// grantFailures counts the grants that have failed in a row, and grantErr is the last one's error.
	grantFailures int
	grantErr      error
	// progress is closed when one of the counts falls. It is nil unless someone waits for that.
	progress chan struct{}
}

// New returns a client on s. It checks the options, and does not need s to be reachable.
func New(s store.Store, opts ...Option) (*Client, error) {
	set, err := defaults().with(onClient, opts)
	if err := cmp.Or(argument("the store", checkPresent(s)), err); err != nil {
		return nil, &opError{"create", label("client"), err}
	}
	host, _ := os.Hostname() // Without one, the pid and the program still tell owners apart.
	program, _ := os.Executable()
	c := &Client{
		store:    s,
		settings: set,
		maxLease: maxDuration,
		owner: store.Owner{
			Name: cmp.Or(set.owner, host, "unknown"), Host: host, PID: os.Getpid(), Program: filepath.Base(program),
		},
		report:  reporter{logger: set.logger, observers: set.observers},
		stopped: make(chan struct{}),
		closed:  make(chan struct{}),
		calls:   map[*call]struct{}{},
		current: map[leaseTerms]*lease{},
		leases:  map[store.LeaseID]*lease{},
		queues:  map[store.Resource]*queue{},
		latches: map[latchKey]*latchWatch{},
	}
	if limiter, limited := s.(store.LeaseLimiter); limited {
		c.maxLease = limiter.MaxLease()
	}
	c.throttles.init()
	c.life, c.endLife = context.WithCancel(context.Background())
	c.serving, c.endServing = context.WithCancel(c.life)
	return c, nil
}

// Ping reports whether the store answers. Use it at start-up and in readiness checks.
func (c *Client) Ping(ctx context.Context) error {
	if c.isZero() {
		return &opError{"ping", label("the store"), errNilClient}
	}
	if err := c.once(ctx, "ping", c.store.Ping); err != nil {
		return &opError{"ping", label("the store"), err}
	}
	return nil
}

// spawn runs a task that Close waits for. The caller holds mu.
func (c *Client) spawn(task func()) {
	c.tasks++
	go func() {
		task()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tasks--
		c.progressed()
	}()
}

// progressed wakes waitFor. The caller holds mu.
func (c *Client) progressed() {
	if c.progress != nil {
		close(c.progress)
		c.progress = nil
	}
}

// waitFor blocks until done, which runs under mu, is true, and reports false if ctx ends first.
func (c *Client) waitFor(ctx context.Context, done func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if c.progress == nil {
			c.progress = make(chan struct{})
		}
		progress := c.progress
		c.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return true
}
