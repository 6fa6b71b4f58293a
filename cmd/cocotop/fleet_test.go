package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/sdk"
)

// loop runs one of a pod's Run loops until the script stops it or ends.
func (p *pods) loop(owner, name string, run func(context.Context, *sdk.Client) error) {
	ctx, cancel := context.WithCancel(p.t.Context())
	client, done := p.client(owner), make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx, client); err != nil && ctx.Err() == nil {
			p.t.Errorf("%s on %s: %v", owner, name, err)
		}
	}()
	p.loops[[2]string{owner, name}] = loop{cancel, done}
	p.t.Cleanup(func() { p.wait(done, "the end of "+owner+"'s loop") })
}

type loop struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func untilTold(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// spelled lets a script say HOSTILE for text that it cannot write.
func spelled(word string) string {
	if word == "HOSTILE" {
		return hostile
	}
	return word
}

var fleetActions = map[string]podAction{
	"member OWNER GROUP VALUE": func(p *pods, _ *testscript.TestScript, a []string) {
		p.loop(a[0], a[1], func(ctx context.Context, c *sdk.Client) error {
			return c.Group(a[1]).Join(ctx, spelled(a[2]), untilTold)
		})
	},
	"campaign OWNER ELECTION": func(p *pods, _ *testscript.TestScript, a []string) {
		p.loop(a[0], a[1], func(ctx context.Context, c *sdk.Client) error { return c.Election(a[1]).Run(ctx, a[0], untilTold) })
	},
	// The function of partition STUCK ignores its context.
	"share OWNER SET COUNT [STUCK]": func(p *pods, ts *testscript.TestScript, a []string) {
		count, err := strconv.Atoi(a[2])
		ts.Check(err)
		p.loop(a[0], a[1], func(ctx context.Context, c *sdk.Client) error {
			return c.Partitions(a[1], count).Run(ctx, func(ctx context.Context, number int) error {
				if len(a) > 3 && a[3] == strconv.Itoa(number) {
					ctx = p.t.Context()
				}
				return untilTold(ctx)
			})
		})
	},
	"schedule OWNER NAME [ERROR]": func(p *pods, _ *testscript.TestScript, a []string) {
		p.loop(a[0], a[1], func(ctx context.Context, c *sdk.Client) error {
			return c.Schedule(a[1], sdk.Every(100*time.Millisecond), sdk.WithAttempts(1)).Run(ctx, func(context.Context, time.Time) error {
				if len(a) > 2 {
					return errors.New(spelled(a[2]))
				}
				return nil
			})
		})
	},
	"cancel OWNER NAME": func(p *pods, _ *testscript.TestScript, a []string) { p.loops[[2]string{a[0], a[1]}].cancel() },
	// once prints whether it ran.
	"once NAME RUN": func(p *pods, ts *testscript.TestScript, a []string) {
		ran, err := p.client("pod").Once(p.t.Context(), spelled(a[0]), spelled(a[1]), func(context.Context) error { return nil }, sdk.WithWait(patience))
		testenv.Check(p.t, err)
		fmt.Fprintln(ts.Stdout(), ran)
	},
}
