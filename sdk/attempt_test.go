package sdk

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAttemptEndsAlikeWhetherOrNotAnyoneWaits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(*attemptContext, context.CancelFunc)
		want error
	}{
		"time-out": {func(*attemptContext, context.CancelFunc) { time.Sleep(time.Second) }, context.DeadlineExceeded},
		"cancel":   {func(a *attemptContext, _ context.CancelFunc) { a.cancel() }, context.Canceled},
		"parent":   {func(_ *attemptContext, cancelParent context.CancelFunc) { cancelParent() }, context.Canceled},
	} {
		for _, waited := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancel(t.Context())
				defer cancelParent()
				a := newAttemptContext(parent, time.Second)
				if err := a.Err(); err != nil || a.timed != nil {
					t.Fatalf("a new attempt has the error %v, or a timer", err)
				}
				var ctx context.Context = a
				if waited {
					child, cancel := context.WithCancel(a)
					defer cancel()
					ctx = child
				}
				c.end(a, cancelParent)
				synctest.Wait()
				if err, cause := ctx.Err(), context.Cause(ctx); !errors.Is(err, c.want) || !errors.Is(cause, c.want) {
					t.Fatalf("%s, waited for: %v: got %v and the cause %v, want %v", name, waited, err, cause, c.want)
				}
				<-ctx.Done()
			})
		}
	}
}
