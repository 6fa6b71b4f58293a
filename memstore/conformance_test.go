package memstore_test

import (
	"log/slog"
	"testing"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

var quiet = memstore.WithLogger(slog.New(slog.DiscardHandler))

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Config{
		InMemory: true,
		Open:     func(*testing.T, string) store.Store { return memstore.New(quiet) },
	})
}

func TestConformanceWithoutNotifications(t *testing.T) {
	storetest.Run(t, storetest.Config{
		InMemory: true,
		Open:     func(*testing.T, string) store.Store { return storetest.WithoutNotifications(memstore.New(quiet)) },
	})
}

func TestConformanceWithoutTurns(t *testing.T) {
	storetest.Run(t, storetest.Config{
		InMemory: true,
		Open: func(*testing.T, string) store.Store {
			s := memstore.New(quiet)
			return struct {
				store.Store
				store.Notifier
			}{s, s}
		},
	})
}
