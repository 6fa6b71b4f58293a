package sdk

import (
	"context"
	"log/slog"
	"sync"

	"github.com/coco/coco/internal/partition"
)

// partitionWorkers runs the user's function for the partitions of one call of [Partitions.Run], through
// all its memberships. Only that call's goroutine uses latest.
type partitionWorkers struct {
	set *handle
	fn  func(context.Context, int) error
	// latest has the newest worker of each partition, unless that was seen to be done.
	latest map[int]*partitionWorker
	// running counts every goroutine that Run must wait for.
	running sync.WaitGroup
}

// partitionWorker waits for one partition and works on it, until its context ends.
type partitionWorker struct {
	stopping <-chan struct{}
	stop     context.CancelCauseFunc
	done     chan struct{}
}

// assign stops the workers of partitions that are not in mine, and starts those that are missing.
func (w *partitionWorkers) assign(ctx context.Context, mine map[int]bool) {
	for number, worker := range w.latest {
		if isClosed(worker.done) {
			delete(w.latest, number)
		} else if !mine[number] {
			worker.stop(ErrMoved)
		}
	}
	for number := range mine {
		if earlier := w.latest[number]; earlier == nil || isClosed(earlier.stopping) {
			w.latest[number] = w.start(ctx, number, earlier)
		}
	}
}

func (w *partitionWorkers) start(ctx context.Context, number int, earlier *partitionWorker) *partitionWorker {
	ctx, stop := context.WithCancelCause(ctx)
	done := make(chan struct{})
	w.running.Go(func() {
		defer close(done)
		// The earlier worker's hold may have been lost, and then its claim does not keep this one out.
		if earlier != nil {
			<-earlier.done
		}
		h := *w.set
		h.resource, h.limit, h.value = partition.Resource(h.resource.Name, number), 1, ""
		for range partitionRetries.Attempts(ctx) {
			// Each attempt has its own goroutine, so that runtime.Goexit in fn is just an early return.
			var attempt sync.WaitGroup
			attempt.Go(func() { w.attempt(ctx, &h, number) })
			attempt.Wait()
		}
	})
	return &partitionWorker{stopping: ctx.Done(), stop: stop, done: done}
}

func (w *partitionWorkers) attempt(ctx context.Context, h *handle, number int) {
	if ctx.Err() != nil {
		return
	}
	// A store that fails and a hold that is lost are both logged where that happens.
	_, _ = h.do(ctx, Forever, func(ctx context.Context) error {
		if err := w.fn(ctx, number); err != nil && ctx.Err() == nil {
			// One cause may fail thousands of partitions together, so each set logs only so often.
			if report := &h.client.report; report.takeTurn(w.set.resource.String(), failureLogInterval) {
				report.warn("a partition's function failed; starting it again",
					slog.String("name", w.set.resource.Name), slog.Int("partition", number), slog.String("error", err.Error()))
			}
		}
		return nil
	})
}
