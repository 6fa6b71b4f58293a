package sdk_test

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
)

// usage gives an option to a new client, or to the named primitive on pod.
func usage(b *bench, pod *rig.Pod, place string, opt sdk.Option) error {
	for _, p := range rig.Primitives {
		if p.Name == place {
			return p.On(pod.Client, "job", opt)(b.Ctx, rig.Nothing)
		}
	}
	c, err := sdk.New(pod.Link.Store(), opt)
	if err != nil {
		return err
	}
	return c.Close()
}

var everywhere = []string{"Client", "Lock", "Semaphore", "RWLock", "MultiLock", "Election", "Once", "Guard"}

func TestOptionsInEveryPlace(t *testing.T) {
	type option struct {
		good   sdk.Option
		places []string
		bad    []sdk.Option
	}
	client := []string{"Client"}
	tooLong, notUTF8 := strings.Repeat("é", 257), "\xff"
	for name, o := range map[string]option{
		"WithLease":    {sdk.WithLease(time.Minute), everywhere, []sdk.Option{sdk.WithLease(0), sdk.WithLease(-1), sdk.WithLease(sdk.Forever)}},
		"WithWait":     {sdk.WithWait(sdk.Forever), everywhere, []sdk.Option{sdk.WithWait(-1)}},
		"WithWatchdog": {sdk.WithWatchdog(false), everywhere, nil},
		"WithWatchdogInterval": {sdk.WithWatchdogInterval(time.Second), everywhere,
			[]sdk.Option{sdk.WithWatchdogInterval(0), sdk.WithWatchdogInterval(-1)}},
		"WithPollInterval": {sdk.WithPollInterval(time.Second), everywhere, []sdk.Option{sdk.WithPollInterval(0), sdk.WithPollInterval(-1)}},
		"WithMaxHold":      {sdk.WithMaxHold(time.Hour), everywhere, []sdk.Option{sdk.WithMaxHold(0), sdk.WithMaxHold(-1)}},
		"WithNote":         {sdk.WithNote(tooLong + notUTF8), everywhere, nil},
		"WithWeight":       {sdk.WithWeight(1), []string{"Client", "Semaphore"}, []sdk.Option{sdk.WithWeight(0), sdk.WithWeight(-1)}},
		"WithKeep":         {sdk.WithKeep(time.Hour), []string{"Client", "Once"}, []sdk.Option{sdk.WithKeep(0), sdk.WithKeep(-1)}},
		"WithOwner":        {sdk.WithOwner("pod-7"), client, []sdk.Option{sdk.WithOwner(""), sdk.WithOwner(" "), sdk.WithOwner(notUTF8)}},
		"WithMaxKeyLength": {sdk.WithMaxKeyLength(8), client, []sdk.Option{sdk.WithMaxKeyLength(0), sdk.WithMaxKeyLength(-1)}},
		"WithLogger":       {sdk.WithLogger(slog.Default()), client, []sdk.Option{sdk.WithLogger(nil)}},
		"WithObserver":     {sdk.WithObserver(&recorder{}), client, []sdk.Option{sdk.WithObserver(nil), sdk.WithObserver((*recorder)(nil))}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(b *bench) {
				works, untouched := b.Pod(), b.Pod()
				for _, place := range everywhere {
					refused := o.bad
					if slices.Contains(o.places, place) {
						b.OK(usage(b, works, place, o.good))
					} else {
						refused = []sdk.Option{o.good}
					}
					for _, opt := range refused {
						err := usage(b, untouched, place, opt)
						b.Is(err, sdk.ErrInvalidArgument)
						b.Says(err, name)
					}
					b.Is(usage(b, untouched, place, sdk.Option{}), sdk.ErrInvalidArgument)
				}
				rig.Equal(b.Rig, "store calls", untouched.Link.Count(), 0)
			})
		})
	}
}

func TestABadOptionIsNotMendedByALaterOne(t *testing.T) {
	bubble(t, func(b *bench) {
		b.Is(b.Pod().Lock("job", sdk.WithLease(0), sdk.WithLease(lease)).Do(b.Ctx, rig.Nothing), sdk.ErrInvalidArgument)
	})
}

func TestAHandlesOptionsOverrideTheClientsAndNoOtherHandles(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithNote("client"), sdk.WithWeight(2), sdk.WithWatchdog(false))
		own := b.Take(pod.Semaphore("job", 9, sdk.WithNote("handle"), sdk.WithWeight(3), sdk.WithWatchdog(true)))
		inherited := b.Take(pod.Semaphore("job", 9))
		status, err := pod.Semaphore("job", 9).Status(b.Ctx)
		b.OK(err)
		first, second := status.Holders[0], status.Holders[1]
		b.True(first.Note == "handle" && first.Weight == 3 && second.Note == "client" && second.Weight == 2, "got %+v", status)
		b.OK(pod.Lock("job").Do(b.Ctx, rig.Nothing)) // The client's weight is for semaphores alone.
		b.endsAt(inherited.Context(), lease-margin, sdk.ErrLost)
		b.at(time.Hour)
		b.OK(own.Release())
	})
}

func TestANoteIsCutAndMended(t *testing.T) {
	bubble(t, func(b *bench) {
		pod, full := b.Pod(), strings.Repeat("é", 256)
		for given, want := range map[string]string{full: full, full + "more": full, "café"[:4]: "caf\uFFFD"} {
			lock := pod.Lock("job", sdk.WithNote(given))
			h := b.Take(lock)
			status, err := lock.Status(b.Ctx)
			b.OK(err)
			rig.Equal(b.Rig, "the note", status.Holders[0].Note, want)
			b.OK(h.Release())
		}
	})
}

func TestForeverLiftsTheClientsLimitOnAHold(t *testing.T) {
	eachPrimitive(t, func(b *bench, p rig.Primitive) {
		work := b.Work(p.On(b.Pod(sdk.WithMaxHold(time.Second)).Client, "job", sdk.WithMaxHold(sdk.Forever)))
		work.Entered(0)
		b.at(time.Hour)
		b.OK(work.Finish(nil))
	})
}

func TestATermIgnoresTheClientsLimitsOnAHold(t *testing.T) {
	bubble(t, func(b *bench) {
		election := b.Pod(sdk.WithMaxHold(time.Second), sdk.WithWatchdog(false)).Election("job")
		term := b.Work(func(ctx context.Context, fn func(context.Context) error) error { return election.Lead(ctx, "", fn) })
		term.Entered(0)
		b.at(time.Hour)
		b.OK(term.Finish(nil))
	})
}

func TestOnceAndLeadIgnoreTheClientsWait(t *testing.T) {
	bubble(t, func(b *bench) {
		pod := b.Pod(sdk.WithWait(time.Second))
		for _, do := range []rig.Do{
			func(ctx context.Context, fn func(context.Context) error) error {
				return pod.Election("job").Lead(ctx, "", fn)
			},
			func(ctx context.Context, fn func(context.Context) error) error {
				return rig.Err(pod.Once(ctx, "job", "1", fn))
			},
		} {
			first := b.Work(do)
			first.Entered(0)
			second := b.Work(do)
			time.Sleep(time.Hour)
			b.Is(first.Finish(errWork), errWork)
			b.OK(second.Finish(nil))
		}
	})
}

func TestTheDefaultOwnerIsThisProcess(t *testing.T) {
	bubble(t, func(b *bench) {
		c, err := sdk.New(b.Store)
		b.OK(err)
		host, err := os.Hostname()
		b.OK(err)
		b.at(time.Minute)
		h := b.Take(c.Lock("job"))
		status, err := c.Lock("job").Status(b.Ctx)
		b.OK(err)
		got := status.Holders[0]
		b.True(got.Owner == host && got.Host == host && got.PID == os.Getpid() && strings.HasPrefix(got.Program, "sdk.test"), "got %+v", got)
		rig.Equal(b.Rig, "since", got.Since.Sub(b.start), time.Minute)
		b.OK(h.Release())
		b.OK(c.Close())
	})
}

func TestKeyLengthIsInCharacters(t *testing.T) {
	bubble(t, func(b *bench) {
		for most, pod := range map[int]*rig.Pod{256: b.Pod(), 3: b.Pod(sdk.WithMaxKeyLength(3)), 1000: b.Pod(sdk.WithMaxKeyLength(1000))} {
			b.OK(pod.Lock(strings.Repeat("🔒", most)).Do(b.Ctx, rig.Nothing))
			b.Is(pod.Lock(strings.Repeat("a", most+1)).Do(b.Ctx, rig.Nothing), sdk.ErrInvalidKey)
		}
	})
}

func TestNewNeedsNoLiveStore(t *testing.T) {
	bubble(t, func(b *bench) {
		b.mem.GoOffline()
		pod := b.Pod()
		rig.Equal(b.Rig, "store calls", pod.Link.Count(), 0)
		b.Is(pod.Ping(b.Ctx), sdk.ErrUnavailable)
		b.mem.GoOnline()
		b.OK(pod.Ping(b.Ctx))
	})
}
