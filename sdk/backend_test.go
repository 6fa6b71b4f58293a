package sdk_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

type hidingWrapper struct{ store.Store }

type openWrapper struct{ store.Store }

func (w openWrapper) Unwrap() store.Store { return w.Store }

func TestAWrapperKeepsNotificationsOrIsLoggedOnce(t *testing.T) {
	type outcome struct {
		wrap     func(store.Store) store.Store
		handOff  time.Duration
		warnings int
	}
	each(t, map[string]outcome{
		"with Unwrap": {func(s store.Store) store.Store { return openWrapper{s} }, 0, 0},
		"without":     {func(s store.Store) store.Store { return hidingWrapper{s} }, 40 * time.Millisecond, 1},
	}, func(b *bench, want outcome) {
		var log strings.Builder
		client, err := sdk.New(want.wrap(b.Store), sdk.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		b.OK(err)
		for range 2 {
			h := b.Take(b.Pod().Lock("job"))
			time.AfterFunc(time.Minute+10*time.Millisecond, func() { _ = h.Release() })
			took, err := timed(func() error { return client.Lock("job", sdk.WithWait(sdk.Forever)).Do(b.Ctx, rig.Nothing) })
			b.OK(err)
			rig.Equal(b.Rig, "the hand-off", took-time.Minute-10*time.Millisecond, want.handOff)
		}
		b.OK(client.Close())
		rig.Equal(b.Rig, "warnings that name the wrapper", strings.Count(log.String(), "store=sdk_test.hidingWrapper"), want.warnings)
	})
}
