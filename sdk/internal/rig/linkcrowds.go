package rig

import (
	"context"

	"github.com/coco/coco/sdk/store"
)

// linkedCrowds is the part of a link that is a [store.CrowdWatcher].
type linkedCrowds struct {
	over   *Link
	crowds store.CrowdWatcher
}

func (s linkedCrowds) ReadAhead(ctx context.Context, mine store.Claim, n int, known []store.Claim) (store.Ahead, error) {
	return ask(ctx, s.over, ReadAhead, func(ctx context.Context) (store.Ahead, error) {
		return s.crowds.ReadAhead(ctx, mine, n, known)
	})
}

func (s linkedCrowds) AwaitDeparture(ctx context.Context, mine store.Claim, ahead []store.Claim) error {
	return follow(ctx, s.over, AwaitDeparture, func(bool) {}, func(ctx context.Context, _ func(bool)) error {
		return s.crowds.AwaitDeparture(ctx, mine, ahead)
	})
}

func (s linkedCrowds) WatchAhead(ctx context.Context, mine store.Claim, n int, known []store.Claim, report func(store.Ahead)) error {
	return follow(ctx, s.over, WatchAhead, report, func(ctx context.Context, report func(store.Ahead)) error {
		return s.crowds.WatchAhead(ctx, mine, n, known, report)
	})
}
