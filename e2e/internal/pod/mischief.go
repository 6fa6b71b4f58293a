package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk/store"
)

var errDropped = errors.New("the connection broke before the reply")

// mischief mistreats single requests, which a TCP proxy cannot.
type mischief struct {
	pod   *pod
	lease time.Duration
	order atomic.Pointer[string]

	mu     sync.Mutex
	random *rand.Rand
	// stalled is the order that has had its last renewal.
	stalled *string
}

func newMischief(p *pod, lease time.Duration) *mischief {
	m := &mischief{pod: p, lease: lease, random: rand.New(rand.NewPCG(p.seed, 0))}
	m.order.Store(new("behave"))
	return m
}

// deliver sends a write. It may call resend, which sends a copy and ignores the reply, instead or as well.
func (m *mischief) deliver(send func() error, resend func(context.Context)) error {
	m.mu.Lock()
	spared, delay := m.random.IntN(4) > 0, time.Duration(m.random.ExpFloat64()*float64(100*time.Millisecond))
	m.mu.Unlock()
	later := func() {
		time.AfterFunc(delay, func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			resend(ctx)
		})
	}
	switch order := *m.order.Load(); {
	case spared:
	case order == "drop":
		_ = send()
		return errDropped
	case order == "late":
		later()
		return errDropped
	case order == "twice":
		defer later()
	}
	return send()
}

// stallingLease is the worst case for a holder's deadline: a last renewal that lands at once, and
// whose reply comes as late as it can and still be of use.
type stallingLease struct {
	store.Lease
	*mischief
}

func (m *mischief) wrap(l store.Lease, err error) (store.Lease, error) {
	if err != nil {
		return nil, err
	}
	return withShortcuts(stallingLease{l, m}), nil
}

func (l stallingLease) Renew(ctx context.Context) error {
	order := l.order.Load()
	if *order != "stall" {
		return l.Lease.Renew(ctx)
	}
	l.mu.Lock()
	last := l.stalled != order
	l.stalled = order
	l.mu.Unlock()
	if !last {
		return errDropped
	}
	defer time.Sleep(l.lease * 2 / 5)
	return l.Lease.Renew(ctx)
}
