package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/coco/coco/cmd/cocotop/internal/connect"
	"github.com/coco/coco/cmd/cocotop/internal/view"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

func newLatchCommand(flags *connect.Flags) *cobra.Command {
	var reason string
	fail := newLatchAction(flags, "fail", "Fail a latch, so that its waiters get ErrLatchFailed", "failed",
		func(ctx context.Context, st store.Latches, l store.Latch) error {
			cause := reasonOrDefault(reason)
			after, err := st.FailLatch(ctx, l, cause)
			switch {
			case err != nil:
				return err
			case !after.Failed:
				return errors.New("it has reached zero, so it cannot fail")
			case after.Cause != cause:
				return fmt.Errorf("it had already failed: %q", after.Cause)
			}
			return nil
		})
	fail.Flags().StringVar(&reason, "reason", "", "what the waiters are told (default: your user and host)")
	fail.PreRunE = func(*cobra.Command, []string) error { return checkReason(reason) }

	remove := newLatchAction(flags, "delete", "Delete a latch, so that its waiters get ErrLatchExpired", "deleted",
		func(ctx context.Context, st store.Latches, l store.Latch) error { return st.DeleteLatch(ctx, l) })

	return newParentCommand("latch", "Fail or delete a latch", fail, remove)
}

// newLatchAction acts on the latch that was shown, and never on a later one of its name.
func newLatchAction(flags *connect.Flags, verb, short, done string,
	act func(context.Context, store.Latches, store.Latch) error,
) *cobra.Command {
	cmd := &cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeNames(flags, func(r *watch.Resource) bool { return r.Latch != nil }),
	}
	yes := addYesFlag(cmd)
	cmd.RunE = connected(flags, func(cmd *cobra.Command, conn *connect.Conn, args []string) error {
		resource := store.Resource{Kind: store.KindLatch, Name: args[0]}
		request := requester(cmd, conn, verb+" "+resource.String())
		var latch store.Latch
		var waiters store.Queue
		err := request(func(ctx context.Context) (err error) {
			if latch, err = conn.Store.ReadLatch(ctx, resource.Name); err == nil {
				waiters, err = conn.Store.Queue(ctx, resource)
			}
			return err
		})
		if unreadable, is := errors.AsType[*store.StrayError](err); is && verb == "delete" {
			return removeStray(cmd, conn, unreadable.Key, *yes)
		}
		if err != nil {
			return err
		}
		plan := view.Say(view.Plain, "About to %s %s, which has counted %d of %d and has %s.",
			verb, resource, latch.Count-latch.Remaining, latch.Count, view.Count(len(waiters.Claims), "waiter"))
		if err := confirm(cmd, *yes, []view.Line{plan}); err != nil {
			return err
		}
		if err := request(func(ctx context.Context) error { return act(ctx, conn.Store, latch) }); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), resource, done)
		return err
	})
	return cmd
}
