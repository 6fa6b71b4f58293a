package rig

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/coco/coco/sdk/store"
)

// ErrInjected is the failure of a link. To the SDK its outcome is unknown.
var ErrInjected = errors.New("injected fault")

// Op is a method of the store contract.
type Op string

// The calls that cross a link.
const (
	Ping           Op = "Ping"
	Grant          Op = "Grant"
	Queue          Op = "Queue"
	Owners         Op = "Owners"
	RunDone        Op = "RunDone"
	CreateLatch    Op = "CreateLatch"
	ReadLatch      Op = "ReadLatch"
	CountDown      Op = "CountDown"
	FailLatch      Op = "FailLatch"
	DeleteLatch    Op = "DeleteLatch"
	Renew          Op = "Renew"
	Enqueue        Op = "Enqueue"
	Remove         Op = "Remove"
	Claims         Op = "Claims"
	RecordRun      Op = "RecordRun"
	Close          Op = "Close"
	WatchQueue     Op = "WatchQueue"
	WatchLatch     Op = "WatchLatch"
	WatchEvictions Op = "WatchEvictions"
	AwaitTurn      Op = "AwaitTurn"
	ReadAhead      Op = "ReadAhead"
	AwaitDeparture Op = "AwaitDeparture"
	WatchAhead     Op = "WatchAhead"
)

// Call is one call as the SDK made it.
type Call struct {
	Op Op
	At time.Time
}

// Link is the network between one client and a store. It records calls and injects faults.
type Link struct {
	inner store.Store

	mu     sync.Mutex
	calls  []Call
	next   map[Op][]Fault
	always map[Op]Fault
	// outage befalls every call, and deaf swallows every notification, until healed closes.
	outage  Fault
	deaf    bool
	healed  chan struct{}
	watches map[*watch]struct{}
	leases  []*linkedLease
}

// newLink returns a healthy link to s.
func newLink(s store.Store) *Link {
	return &Link{
		inner: s, next: map[Op][]Fault{}, always: map[Op]Fault{},
		healed: make(chan struct{}), watches: map[*watch]struct{}{},
	}
}

// Next gives each fault to one of the next calls of op.
func (l *Link) Next(op Op, faults ...Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next[op] = append(l.next[op], faults...)
}

// Always gives the fault to every call of op until Heal.
func (l *Link) Always(op Op, fault Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.always[op] = fault
}

// Unspent counts the faults from Next that no call has met yet.
func (l *Link) Unspent() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, faults := range l.next {
		n += len(faults)
	}
	return n
}

// Cut makes the link silent until Heal: calls hang, and notifications vanish.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	healed := l.healed
	l.deaf = true
	l.outage = func(ctx context.Context, _ Request) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-healed:
			return ErrInjected
		}
	}
}

// Down makes every call and watch fail at once with err, until Heal.
func (l *Link) Down(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outage = Fail(err)
	l.breakWatchesLocked(err)
}

// Mute swallows notifications until Heal. Calls get through.
func (l *Link) Mute() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deaf = true
}

// StallWatches makes the watches that are open silent for good, and never tells them. Later ones work.
func (l *Link) StallWatches() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.watches {
		w.stalled = true
	}
}

// Heal ends every fault but a stall. Watches that may have missed something fail, as the contract demands.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deaf {
		l.breakWatchesLocked(ErrInjected)
	}
	close(l.healed)
	l.outage, l.deaf, l.healed = nil, false, make(chan struct{})
	clear(l.always)
	clear(l.next)
}

// Calls lists the calls of these ops so far, or all calls if none is given.
func (l *Link) Calls(ops ...Op) []Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.calls), func(c Call) bool {
		return len(ops) > 0 && !slices.Contains(ops, c.Op)
	})
}

// Count is the length of Calls.
func (l *Link) Count(ops ...Op) int { return len(l.Calls(ops...)) }

// Watches counts the watches that are open.
func (l *Link) Watches() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.watches)
}

// faultFor records a call and chooses its fault, which may be nil.
func (l *Link) faultFor(op Op) Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, Call{op, time.Now()})
	if l.outage != nil {
		return l.outage
	}
	if queued := l.next[op]; len(queued) > 0 {
		l.next[op] = queued[1:]
		return queued[0]
	}
	return l.always[op]
}

func (l *Link) send(ctx context.Context, op Op, request Request) error {
	if fault := l.faultFor(op); fault != nil {
		return fault(ctx, request)
	}
	err := request(ctx)
	// An outage also takes the replies that are on their way, however slow the store was with them.
	l.mu.Lock()
	outage := l.outage
	l.mu.Unlock()
	if outage != nil {
		return outage(ctx, request)
	}
	return err
}

// ask is send for a call with a result. A fault may deliver the request after the call has returned.
func ask[T any](ctx context.Context, l *Link, op Op, request func(context.Context) (T, error)) (result T, _ error) {
	var (
		mu     sync.Mutex
		answer T
	)
	err := l.send(ctx, op, func(ctx context.Context) error {
		got, err := request(ctx)
		mu.Lock()
		defer mu.Unlock()
		answer = got
		return err
	})
	if err != nil {
		return result, err
	}
	mu.Lock()
	defer mu.Unlock()
	return answer, nil
}

type watch struct {
	stop context.CancelCauseFunc
	// stalled is guarded by Link.mu.
	stalled bool
}

func (l *Link) breakWatchesLocked(cause error) {
	for w := range l.watches {
		w.stop(cause)
	}
}

// follow runs a watch across the link. While the link is deaf, neither its reports nor its end get through.
func follow[T any](ctx context.Context, l *Link, op Op, report func(T), run func(context.Context, func(T)) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	w := &watch{stop: stop}
	l.mu.Lock()
	l.watches[w] = struct{}{}
	l.mu.Unlock()
	defer func() {
		stop(nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watches, w)
	}()
	audible := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return !l.deaf && !w.stalled && ctx.Err() == nil
	}
	return l.send(ctx, op, func(ctx context.Context) error {
		err := run(ctx, func(news T) {
			if audible() {
				report(news)
			}
		})
		if audible() {
			return err
		}
		<-ctx.Done()
		return context.Cause(ctx)
	})
}
