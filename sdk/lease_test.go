package sdk

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/coco/coco/memstore"
)

// A test cannot move one clock without the other, so it moves the deadline by the wall clock instead.
func TestAHoldIsLostOnceTheWallClockHasPassedItsDeadline(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	c, err := New(memstore.New(memstore.WithLogger(quiet)), WithLogger(quiet))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	h, err := c.Lock("job").Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer h.Release()
	ctx := h.Context()
	c.mu.Lock()
	h.claim.lease.wallDeadline = h.claim.lease.wallDeadline.Add(-time.Minute)
	c.mu.Unlock()
	if err := h.Err(); err == nil || ctx.Err() == nil {
		t.Errorf("after a minute's suspension, Err is %v and the context's cause %v", err, context.Cause(ctx))
	}
}
