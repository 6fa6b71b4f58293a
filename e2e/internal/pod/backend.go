package main

import (
	"context"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

// backend is a store, and registers that a holder writes through a fence.
type backend struct {
	store store.Store
	// open reads a register, and returns the means to write it as this holder.
	open func(ctx context.Context, register string, hold *sdk.Hold) (seen int64, write fencedWrite, err error)
}

type fencedWrite func(ctx context.Context, value int64) (accepted bool, err error)

// backends take the links as server=proxy, and arguments of their own.
var backends = map[string]func(links, args []string, m *mischief) (backend, error){
	"etcd":  openEtcd,
	"redis": openRedis,
}
