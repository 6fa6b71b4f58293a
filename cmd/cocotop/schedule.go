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

func newScheduleCommand(flags *connect.Flags) *cobra.Command {
	forget := &cobra.Command{
		Use:   "forget NAME",
		Short: "Remove the record of a schedule that has been retired",
		Long: "forget removes a schedule's record, with its last runs. A pod that runs the schedule later starts it\n" +
			"afresh, and catches up on nothing. It refuses while a pod runs the schedule, which would write the record again.",
		Args:              cobra.MatchAll(cobra.ExactArgs(1), noEmptyArgs),
		ValidArgsFunction: completeNames(flags, func(r *watch.Resource) bool { return r.Schedule != nil }),
	}
	yes := addYesFlag(forget)
	forget.RunE = connected(flags, func(cmd *cobra.Command, conn *connect.Conn, args []string) error {
		return forgetSchedule(cmd, conn, store.Resource{Kind: store.KindSchedule, Name: args[0]}, *yes)
	})
	return newParentCommand("schedule", "Forget a retired schedule", forget)
}

func forgetSchedule(cmd *cobra.Command, conn *connect.Conn, resource store.Resource, yes bool) error {
	keeper, can := store.As[store.ScheduleKeeper](conn.Store)
	if !can {
		return conn.Explain(errors.New("this store keeps no schedules"))
	}
	request := requester(cmd, conn, "forget "+resource.String())
	var shown store.Schedule
	err := request(func(ctx context.Context) (err error) {
		shown, err = readRetired(ctx, conn.Store, keeper, resource)
		return err
	})
	if unreadable, is := errors.AsType[*store.StrayError](err); is {
		return removeStray(cmd, conn, unreadable.Key, yes)
	}
	if err != nil {
		return conn.Explain(err)
	}
	history := "has not succeeded yet"
	if !shown.LastSuccess.IsZero() {
		history = "last succeeded at " + view.Moment(shown.LastSuccess.Started.Add(shown.LastSuccess.Took))
	}
	plan := view.Say(view.Plain, "About to forget %s, which %s. A pod that runs it later starts afresh, and catches up on nothing.", resource, history)
	if err := confirm(cmd, yes, []view.Line{plan}); err != nil {
		return err
	}
	if err := request(func(ctx context.Context) error {
		// A pod may have come while the operator was being asked.
		switch now, err := readRetired(ctx, conn.Store, keeper, resource); {
		case err != nil:
			return err
		case now.Version != shown.Version:
			return errors.New("it has run meanwhile")
		}
		return keeper.ForgetSchedule(ctx, resource.Name)
	}); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), resource, "forgotten")
	return err
}

// readRetired fails unless the schedule has a record and no pod.
func readRetired(ctx context.Context, st store.Store, keeper store.ScheduleKeeper, resource store.Resource) (store.Schedule, error) {
	record, err := keeper.ReadSchedule(ctx, resource.Name)
	if err != nil {
		return store.Schedule{}, err
	}
	if record.Version == 0 {
		return store.Schedule{}, errors.New("it has no record")
	}
	schedule, err := record.Decode()
	if err != nil {
		return store.Schedule{}, err
	}
	queue, err := st.Queue(ctx, resource)
	if err == nil && len(queue.Claims) > 0 {
		err = fmt.Errorf("it is still run by %s, and its record would be written again", view.Count(len(queue.Claims), "pod"))
	}
	return schedule, err
}
