package rig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// Bound is what the contract allows a call beyond its wait.
const Bound = 5 * time.Second

// Pod is a client with a link and a log of its own, as a process has.
type Pod struct {
	*sdk.Client
	Name string
	Link *Link
	Log  *Log
}

// Pod starts a client, which is closed when the test ends.
func (r *Rig) Pod(opts ...sdk.Option) *Pod {
	r.Helper()
	p := &Pod{Name: fmt.Sprintf("pod-%c", 'a'+len(r.pods)), Link: newLink(r.Connect()), Log: &Log{}}
	own := []sdk.Option{sdk.WithOwner(p.Name), sdk.WithLogger(p.Log.Logger())}
	var err error
	p.Client, err = sdk.New(p.Link.Store(), append(own, opts...)...)
	r.OK(err)
	r.pods = append(r.pods, p)
	return p
}

func (p *Pod) dismantle(r *Rig) {
	_ = p.Close() // The test may have closed it, or left it in any state.
	r.afterwards(func(ctx context.Context) { _ = p.Link.RevokeLeases(ctx) })
	if log := p.Log.String(); r.Failed() && log != "" {
		r.Logf("%s logged:\n%s", p.Name, log)
	}
}

// Acquirer is a lock or a semaphore.
type Acquirer interface {
	Acquire(context.Context) (*sdk.Hold, error)
	TryAcquire(context.Context, time.Duration) (*sdk.Hold, error)
	Do(context.Context, func(context.Context) error) error
	TryDo(context.Context, time.Duration, func(context.Context) error) (bool, error)
	HoldFrom(context.Context) (*sdk.Hold, bool)
	Status(context.Context) (sdk.Status, error)
}

// Held checks that an acquisition succeeded, and releases the hold when the test ends.
func (r *Rig) Held(h *sdk.Hold, err error) *sdk.Hold {
	r.Helper()
	r.OK(err)
	r.releaseLater(h)
	return h
}

func (r *Rig) releaseLater(h *sdk.Hold) { r.Undo(func(context.Context) { _ = h.Release() }) }

// Take checks that one attempt gets a.
func (r *Rig) Take(a Acquirer) *sdk.Hold {
	r.Helper()
	return r.Held(a.TryAcquire(r.Ctx, 0))
}

// Busy checks that one attempt does not get a.
func (r *Rig) Busy(a Acquirer) {
	r.Helper()
	r.Is(r.Attempt(r.Ctx, a, 0), sdk.ErrTimeout)
}

// Attempt returns the error of an acquisition that is expected to fail.
func (r *Rig) Attempt(ctx context.Context, a Acquirer, wait time.Duration) error {
	h, err := a.TryAcquire(ctx, wait)
	if err == nil {
		r.releaseLater(h)
	}
	return err
}

// Waiter is an Acquire in the background.
type Waiter struct {
	*Task
	hold *sdk.Hold
}

// Line starts an Acquire of a, and returns once its claim has joined the queue of res.
func (r *Rig) Line(a Acquirer, res store.Resource) *Waiter {
	r.Helper()
	ahead := len(r.Claims(res))
	w := &Waiter{}
	w.Task = r.Go(func(ctx context.Context) (err error) {
		if w.hold, err = a.Acquire(ctx); err == nil {
			r.releaseLater(w.hold)
		}
		return err
	})
	r.Queued(res, ahead+1)
	return w
}

// Granted returns the hold of a waiter whose turn should come in d.
func (w *Waiter) Granted(d time.Duration) *sdk.Hold {
	w.rig.Helper()
	w.rig.OK(w.Within(d))
	return w.hold
}

// Log keeps what a logger writes at level Info and above.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// LostTo checks that err reports a loss for this reason.
func (r *Rig) LostTo(err error, reason sdk.LossReason) {
	r.Helper()
	r.Is(err, sdk.ErrLost)
	loss, ok := errors.AsType[*sdk.Loss](err)
	r.True(ok && loss.Reason == reason, "got %q, want a loss for the reason %q", err, reason)
}
