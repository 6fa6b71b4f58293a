package rig

import (
	"context"
	"time"

	"github.com/coco/coco/sdk/store"
)

// The calls of a [store.ScheduleKeeper].
const (
	ReadSchedule   Op = "ReadSchedule"
	WriteSchedule  Op = "WriteSchedule"
	ForgetSchedule Op = "ForgetSchedule"
)

// Unwrap lets [store.As] find a keeper of schedules whose calls cross the link too, if the store
// behind it has one.
func (s linkedStore) Unwrap() store.Store {
	if keeper, ok := store.As[store.ScheduleKeeper](s.link.inner); ok {
		return linkedSchedules{s, s.link, keeper}
	}
	return struct{ store.Store }{s}
}

type linkedSchedules struct {
	store.Store
	link  *Link
	inner store.ScheduleKeeper
}

func (s linkedSchedules) ReadSchedule(ctx context.Context, name string) (store.ScheduleRecord, error) {
	return ask(ctx, s.link, ReadSchedule, func(ctx context.Context) (store.ScheduleRecord, error) {
		return s.inner.ReadSchedule(ctx, name)
	})
}

func (s linkedSchedules) WriteSchedule(ctx context.Context, c store.Claim, version int64, data []byte, keep time.Duration) error {
	return s.link.send(ctx, WriteSchedule, func(ctx context.Context) error { return s.inner.WriteSchedule(ctx, c, version, data, keep) })
}

func (s linkedSchedules) ForgetSchedule(ctx context.Context, name string) error {
	return s.link.send(ctx, ForgetSchedule, func(ctx context.Context) error { return s.inner.ForgetSchedule(ctx, name) })
}
