package rig

import (
	"context"
	"time"
)

// Request delivers a call to the store and returns the store's answer.
type Request func(context.Context) error

// Fault stands between a call and the store. It may deliver the request any number of times.
type Fault func(context.Context, Request) error

// Fail answers with err and delivers nothing.
func Fail(err error) Fault { return func(context.Context, Request) error { return err } }

// Hang delivers nothing, and never answers.
func Hang(ctx context.Context, _ Request) error {
	<-ctx.Done()
	return ctx.Err()
}

// DropReply delivers the request and then fails.
func DropReply(ctx context.Context, deliver Request) error {
	_ = deliver(ctx)
	return ErrInjected
}

// Twice delivers the request two times, and gives the second answer.
func Twice(ctx context.Context, deliver Request) error {
	_ = deliver(ctx)
	return deliver(ctx)
}

// SlowReply delivers the request at once, and its answer after d.
func SlowReply(d time.Duration) Fault {
	return func(ctx context.Context, deliver Request) error {
		err := deliver(ctx)
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Record applies fault, and keeps a copy of the request for the test to deliver later. It serves one call.
func Record(fault Fault) (Fault, <-chan Request) {
	recorded := make(chan Request, 1)
	return func(ctx context.Context, deliver Request) error {
		recorded <- deliver
		return fault(ctx, deliver)
	}, recorded
}

// Deliver is no fault. In a list of faults it lets one call through.
func Deliver(ctx context.Context, deliver Request) error { return deliver(ctx) }
