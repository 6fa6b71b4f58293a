// Package rig is the bench on which the conformance suite and the SDK's tests run: clients on
// links that fail to order, background tasks, and checks that wait for a condition.
package rig

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Clock says how far a test can trust its timings.
type Clock struct {
	// Exact is true in a synctest bubble, where nothing takes time but waiting.
	Exact bool
	// Slack is added to every bound on how long something may take.
	Slack time.Duration
	// Limit ends the context of a test that would otherwise hang.
	Limit time.Duration
}

// Rig is one test's store and clients. Its checks end the test, so only the test's goroutine makes them.
type Rig struct {
	*testing.T
	Clock
	// Ctx has no deadline, and ends with the test.
	Ctx context.Context
	// Store is for looking behind the clients' backs.
	Store store.Store

	connect func() store.Store
	tasks   sync.WaitGroup
	pods    []*Pod

	mu sync.Mutex
	// undo runs first when the test ends.
	undo []func()
}

// New returns a rig that cleans up after t. Each call of connect gives a way in to one and the same store.
func New(t *testing.T, clock Clock, connect func() store.Store) *Rig {
	ctx, cancel := context.WithCancelCause(t.Context())
	limit := time.AfterFunc(clock.Limit, func() { cancel(errors.New("the test ran too long")) })
	r := &Rig{T: t, Clock: clock, Ctx: ctx, Store: connect(), connect: connect}
	t.Cleanup(func() {
		limit.Stop()
		cancel(nil)
		r.dismantle()
	})
	return r
}

// Connect returns another way in to the store, as another process would have. The test is wound up
// before the clean-ups that connect registers, which may close connections.
func (r *Rig) Connect() store.Store {
	s := r.connect()
	r.Cleanup(r.dismantle)
	return s
}

func (r *Rig) dismantle() {
	pods := r.pods
	r.pods = nil
	for _, p := range pods {
		p.Link.Heal()
	}
	r.tasks.Wait()
	for _, undo := range r.undo {
		undo()
	}
	r.undo = nil
	for _, p := range pods {
		p.dismantle(r)
	}
}

// Undo runs f when the test ends, while the store can still be reached.
func (r *Rig) Undo(f func(context.Context)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.undo = append(r.undo, func() { r.afterwards(f) })
}

func (r *Rig) afterwards(f func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Ctx), r.Slack)
	defer cancel()
	f(ctx)
}

// OK checks that there is no error.
func (r *Rig) OK(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("unexpected error: %v", err)
	}
}

// Is checks that err matches every target.
func (r *Rig) Is(err error, targets ...error) {
	r.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			r.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

// IsNot checks that err is an error that matches no target.
func (r *Rig) IsNot(err error, targets ...error) {
	r.Helper()
	r.True(err != nil, "got no error")
	for _, target := range targets {
		r.True(!errors.Is(err, target), "error %q must not match %q", err, target)
	}
}

// Says checks that err's message has each of the words.
func (r *Rig) Says(err error, words ...string) {
	r.Helper()
	for _, word := range words {
		r.True(err != nil && strings.Contains(err.Error(), word), "got error %v, want one that says %q", err, word)
	}
}

// True checks a condition. The message describes the failure.
func (r *Rig) True(ok bool, format string, args ...any) {
	r.Helper()
	if !ok {
		r.Fatalf(format, args...)
	}
}

// Equal checks a value.
func Equal[T comparable](r *Rig, what string, got, want T) {
	r.Helper()
	r.True(got == want, "%s: got %+v, want %+v", what, got, want)
}

// Err drops a call's result and keeps its error.
func Err[T any](_ T, err error) error { return err }

// Eventually waits for a condition that should come true promptly.
func (r *Rig) Eventually(what string, done func() bool) {
	r.Helper()
	r.Within(0, what, done)
}

// Within waits for a condition that should come true in d.
func (r *Rig) Within(d time.Duration, what string, done func() bool) {
	r.Helper()
	deadline := time.Now().Add(d + r.Slack)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		late := time.Now().After(deadline)
		if done() {
			return
		}
		r.True(!late, "waited in vain until %s", what)
		time.Sleep(pause)
	}
}

// Settle gives what must not happen a chance to happen.
func (r *Rig) Settle() { time.Sleep(150 * time.Millisecond) }

// Receive takes a value that should come in d.
func Receive[T any](r *Rig, d time.Duration, what string, from <-chan T) (value T) {
	r.Helper()
	select {
	case value = <-from:
	case <-time.After(d + r.Slack):
		r.Fatalf("waited in vain for %s", what)
	}
	return value
}

// Ends checks that ctx ends in d, with a cause that matches every target.
func (r *Rig) Ends(ctx context.Context, d time.Duration, targets ...error) {
	r.Helper()
	Receive(r, d, "a context to end", ctx.Done())
	r.Is(context.Cause(ctx), targets...)
}

// Claims reads a queue.
func (r *Rig) Claims(res store.Resource) []store.Claim {
	r.Helper()
	q, err := r.Store.Queue(r.Ctx, res)
	r.OK(err)
	return q.Claims
}

// Queued waits until a queue has n claims, and returns them.
func (r *Rig) Queued(res store.Resource, n int) (claims []store.Claim) {
	r.Helper()
	defer func() {
		if len(claims) != n {
			r.Logf("%v has %d claims, want %d: %+v", res, len(claims), n, claims)
		}
	}()
	r.Eventually("a queue has the right length", func() bool {
		claims = r.Claims(res)
		return len(claims) == n
	})
	return claims
}

// Lock names a lock's queue.
func Lock(name string) store.Resource { return store.Resource{Kind: store.KindLock, Name: name} }
