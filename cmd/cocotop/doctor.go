package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/coco/coco/cmd/cocotop/internal/connect"
	"github.com/coco/coco/cmd/cocotop/internal/report"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

func newDoctorCommand(flags *connect.Flags) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the store's health, and say what to do about it",
		Long:  "doctor writes nothing to the store. It exits 1 if any check gives a warning or a failure.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := examine(cmd.Context(), flags)
			if err := report.WriteFindings(cmd.OutOrStdout(), findings); err != nil {
				return err
			}
			if i := slices.IndexFunc(findings, func(f store.Finding) bool { return f.Severity >= store.Warning }); i >= 0 {
				return errors.New(findings[i].Summary)
			}
			return nil
		},
	}
}

func examine(ctx context.Context, flags *connect.Flags) []store.Finding {
	began := time.Now()
	conn, err := flags.Open(ctx)
	if err != nil {
		return []store.Finding{{
			Check: "connection", Severity: store.Failure, Summary: err.Error(),
			Remedy: "check the address, the TLS flags and the credentials, and that the server runs",
		}}
	}
	defer conn.Close()
	findings := []store.Finding{{
		Check: "connection", Summary: fmt.Sprintf("%s answered in %v", conn.Endpoint, time.Since(began).Round(time.Millisecond)),
	}}

	limited, cancel := context.WithTimeout(ctx, conn.Timeout)
	defer cancel()
	health, err := conn.Store.Health(limited)
	if err != nil {
		return append(findings, cannotRead(conn.Explain(err)))
	}
	findings = append(findings, health...)

	watcher, err := startWatcher(ctx, conn, watch.Options{})
	if err != nil {
		return append(findings, cannotRead(err))
	}
	defer watcher.Stop()
	return append(findings, report.RecordFindings(watcher.Snapshot(), conn.Prefix)...)
}

func cannotRead(err error) store.Finding {
	if errors.Is(err, store.ErrRefused) {
		return store.Finding{
			Check: "permissions", Severity: store.Failure, Summary: err.Error(),
			Remedy: "connect as a user who may read every key under the prefix",
		}
	}
	return store.Finding{
		Check: "reading", Severity: store.Failure, Summary: err.Error(),
		Remedy: "check that most of the cluster's members run and can reach each other",
	}
}
