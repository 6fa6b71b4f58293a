//go:build released

package main

import "github.com/coco/coco/sdk/store"

// The released version has no groups, partitions or schedules, and its leases have no shortcuts.

func (*pod) fleetJobs() []func(worker) { return nil }

func (*pod) withSchedules(s store.Store) store.Store { return s }

func withShortcuts(l stallingLease) store.Lease { return l }
