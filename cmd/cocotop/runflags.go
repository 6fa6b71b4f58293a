package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/coco/coco/config"
	"github.com/coco/coco/sdk"
)

// runFlags say what run takes, and how.
type runFlags struct {
	set *pflag.FlagSet

	noWait, shared       bool
	wait                 time.Duration
	conflictCode         uint8
	permits              int
	once, note           string
	lease, maxHold, keep time.Duration
}

func addRunFlags(set *pflag.FlagSet) *runFlags {
	f := &runFlags{set: set, wait: sdk.Forever}
	set.BoolVarP(&f.noWait, "nonblock", "n", false, "fail at once if the lock is taken")
	set.FuncP("wait", "w", "fail if the lock is not free within this `time`: seconds, or a duration such as 5m", f.setWait)
	set.BoolVarP(&f.shared, "shared", "s", false, "take a read lock, which others may share")
	set.Uint8VarP(&f.conflictCode, "conflict-exit-code", "E", exitNotAcquired, "the exit `status` when the lock was not acquired")
	set.IntVar(&f.permits, "permits", 0, "take one of this many permits of a semaphore")
	set.StringVar(&f.once, "once", "", "do nothing if this `run` (a date, a job id) has already succeeded")
	set.DurationVar(&f.keep, "keep", 24*time.Hour, "how long --once remembers a run")
	set.DurationVar(&f.lease, "lease", config.Default().Lease, "how long this blocks others if it dies; coco.lock.lease sets it too")
	set.DurationVar(&f.maxHold, "max-hold", 0, "end the command if it runs for longer than this")
	set.StringVar(&f.note, "note", "", "text that operators see beside the claim")
	return f
}

// setWait takes a bare number for seconds, as flock does.
func (f *runFlags) setWait(text string) (err error) {
	if _, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
		text += "s"
	}
	f.wait, err = time.ParseDuration(text)
	return err
}

// options goes by what was given, so that a script's empty variable is an error and not a default.
func (f *runFlags) options() ([]sdk.Option, error) {
	given := f.set.Changed
	for _, pair := range [][2]string{{"nonblock", "wait"}, {"shared", "permits"}, {"shared", "once"}, {"permits", "once"}} {
		if given(pair[0]) && given(pair[1]) {
			return nil, fmt.Errorf("--%s and --%s do not go together", pair[0], pair[1])
		}
	}
	if given("keep") && !given("once") {
		return nil, errors.New("--keep needs --once")
	}
	if f.noWait {
		f.wait = 0
	}
	opts := []sdk.Option{sdk.WithWait(f.wait), sdk.WithNote(f.note)}
	if given("max-hold") {
		opts = append(opts, sdk.WithMaxHold(f.maxHold))
	}
	if given("once") {
		opts = append(opts, sdk.WithKeep(f.keep))
	}
	return opts, nil
}
