package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coco/coco/sdk/store"
)

var (
	scheduleJob    = store.Resource{Kind: store.KindSchedule, Name: "job"}
	keepsSchedules = implements[store.ScheduleKeeper]
)

func (e *env) schedules() store.ScheduleKeeper { return optional[store.ScheduleKeeper](e.Store) }

func (e *env) writeSchedule(c store.Claim, version int64, data string) error {
	return e.schedules().WriteSchedule(e.Ctx, c, version, []byte(data), long)
}

func (e *env) scheduleIs(name string, version int64, data string) {
	e.Helper()
	got, err := e.schedules().ReadSchedule(e.Ctx, name)
	e.OK(err)
	e.True(got.Name == name && got.Version == version && string(got.Data) == data,
		"the schedule %q is %q, version %d, with %q; want version %d with %q", name, got.Name, got.Version, got.Data, version, data)
}

var storeScheduleCases = []testCase{
	{name: "a record is any bytes, and outlives its claim and lease", needs: keepsSchedules, run: func(e *env) {
		e.scheduleIs("job", 0, "")
		h := e.grant(long)
		c := h.join(scheduleJob)
		for version, data := range []string{"", " 1 2 ", "\x00\xff\n", "last"} {
			e.OK(e.writeSchedule(c, int64(version+1), data))
			e.scheduleIs("job", int64(version+1), data)
		}
		e.queueIs(scheduleJob, c)
		h.end(store.Clean)
		e.scheduleIs("job", 4, "last")
	}},
	{name: "a late or doubled write changes nothing", needs: keepsSchedules, run: func(e *env) {
		c := e.grant(long).join(scheduleJob)
		for _, version := range []int64{9, 10, 1<<53 - 1} {
			e.OK(e.writeSchedule(c, version, "first"))
			e.OK(e.writeSchedule(c, version, "second"))
			e.OK(e.writeSchedule(c, version-1, "late"))
			e.scheduleIs("job", version, "first")
		}
	}},
	{name: "only a queued claim writes", needs: keepsSchedules, run: func(e *env) {
		h := e.grant(long)
		left := h.join(scheduleJob)
		h.leave(left)
		ended := h.join(scheduleJob) // It may have the key of the one that left.
		refused := func(c store.Claim) {
			err := e.writeSchedule(c, 1, "data")
			e.True(errors.Is(err, store.ErrNoClaim) || errors.Is(err, store.ErrNoLease), "a write without its claim gave %v", err)
			e.scheduleIs("job", 0, "")
		}
		refused(left)
		h.end(store.Lost)
		e.grant(long).join(scheduleJob)
		refused(ended)
	}},
	{name: "names are exact", needs: keepsSchedules, run: func(e *env) {
		h := e.grant(long)
		for _, name := range awkwardNames {
			e.OK(e.writeSchedule(h.join(store.Resource{Kind: store.KindSchedule, Name: name}), 1, name))
		}
		e.OK(e.schedules().ForgetSchedule(e.Ctx, awkwardNames[0]))
		e.OK(e.schedules().ForgetSchedule(e.Ctx, awkwardNames[0]))
		e.scheduleIs(awkwardNames[0], 0, "")
		for _, name := range awkwardNames[1:] {
			e.scheduleIs(name, 1, name)
		}
	}},
	{name: "an inspection reports records, and the unreadable as strays", run: inspectSchedules,
		needs: func(s store.Store) bool { return keepsSchedules(s) && implements[store.Inspector](s) }},
}

func inspectSchedules(e *env) {
	h := e.grant(long)
	c, other := h.join(scheduleJob), h.join(store.Resource{Kind: store.KindSchedule, Name: "a/b é"})
	write := func(c store.Claim, version int64) {
		data, err := (&store.Schedule{After: time.Unix(100*version, 0)}).Encode()
		e.OK(err)
		e.OK(e.writeSchedule(c, version, string(data)))
	}
	write(c, 1)
	running := e.watchSchedules()
	shows := func(want ...string) {
		e.Helper()
		for _, lines := range []func() []string{running, e.watchSchedules()} {
			e.Eventually(fmt.Sprint("a picture is ", want), func() bool { return slices.Equal(lines(), want) })
		}
	}
	shows("schedule job 1 100")
	write(c, 2)
	write(other, 1)
	shows("schedule a/b é 1 100", "schedule job 2 200")

	e.OK(e.writeSchedule(c, 3, "junk"))
	junk, err := e.schedules().ReadSchedule(e.Ctx, "job")
	e.OK(err)
	shows("schedule a/b é 1 100", "stray "+junk.Key)
	if remover, removes := store.As[store.StrayRemover](e.Store); removes {
		good, err := e.schedules().ReadSchedule(e.Ctx, other.Resource.Name)
		e.OK(err)
		e.Is(remover.RemoveStray(e.Ctx, good.Key), store.ErrNoStray)
		e.OK(remover.RemoveStray(e.Ctx, junk.Key))
		shows("schedule a/b é 1 100")
	}
	write(c, 4)
	e.OK(e.schedules().ForgetSchedule(e.Ctx, other.Resource.Name))
	shows("schedule job 4 400")
}

// watchSchedules is [env.inspect] for schedules and strays alone.
func (e *env) watchSchedules() func() []string {
	lines := e.inspect()
	return func() []string {
		return slices.DeleteFunc(lines(), func(line string) bool {
			return !strings.HasPrefix(line, "schedule ") && !strings.HasPrefix(line, "stray ")
		})
	}
}
