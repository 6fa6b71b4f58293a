package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/coco/coco/etcdstore/internal/conn"
	"github.com/coco/coco/internal/retry"
	"github.com/coco/coco/sdk/store"
)

// mover moves a lease's keys from retired carriers to live ones.
//
// # Why keys move
//
// An etcd leader that was frozen may, as it thaws, revoke the etcd leases that it knows and believes to have
// expired, even though its successor has renewed them. That would remove claims under their holders. So a
// carrier is renewed only in the raft term that granted it. When a renewal sees a later term, the keys move to
// new carriers, which no earlier leader knows. Keys also move off an extra carrier that etcd says it does not know.
//
// # Why a move is safe
//
// The steps are in [mover.move]. A move may fail or stall at any of them, while claims come and go.
//
//   - A claim keeps its place. Its key is rewritten and never deleted, so it keeps its create revision, and
//     with that its token and its fence.
//   - A removed claim never comes back. Each rewrite is guarded by the revision at which the key was last
//     changed, so one that arrives after a delete, or arrives twice, does nothing ([mover.rewrite]).
//   - No claim is left behind. The old carriers are retired before the claims on them are listed, and from
//     then on no put on them is reported as placed ([slots.markPlaced]). Such a put is sent again, and the
//     committer moves its key if it finds it on the old carrier.
//   - No holder relies on a move that has not finished. A renewal succeeds only if no move is needed
//     ([renewer.renew]). Until then holders go by the last renewal of the old carriers, and the new carriers,
//     which were granted later, outlast that.
//   - If the old first carrier ends in the middle of a move and takes claims with it, the lease ends too. The
//     marker moves last, so it is still on that carrier, and no renewal succeeds without the marker.
type mover struct {
	*leaseBase
	carriers *carriers
	slots    *slots
	// inFlight limits the transactions that rewrite keys to maxMovesInFlight.
	inFlight *semaphore.Weighted

	mu sync.Mutex
	// current is the move that is under way, or nil. Only a move replaces the first carrier, so while mu is
	// held and this is nil, the first carrier does not change.
	current *outcome
}

// stepRetries spaces the attempts at one step of a move.
var stepRetries = retry.Policy{Pause: retry.Backoff{First: 50 * time.Millisecond, Longest: 50 * time.Millisecond}}

// await waits for the move that is under way, or else starts one if one is needed. newTerm, unless it is zero,
// is a raft term that has begun since first was granted. The move goes on in the background if ctx ends.
func (m *mover) await(ctx context.Context, first *carrier, newTerm uint64) error {
	m.mu.Lock()
	now := m.carriers.snapshot()
	if now.first != first {
		newTerm = 0 // Another renewal's move has already replaced that carrier.
	}
	if m.current == nil && (newTerm != 0 || now.needsMove) {
		started := new(newOutcome())
		if m.tasks.start(func(ctx context.Context) { m.finish(started, m.move(ctx, newTerm)) }) {
			m.current = started
		}
	}
	current := m.current
	m.mu.Unlock()
	if current == nil {
		return m.etcd.WrapError(m.tasks.ctx.Err()) // This is nil unless the lease is closed.
	}
	err := current.wait(ctx, m.etcd)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("move the claims after a change of leader: %w", err)
	}
	return err
}

func (m *mover) finish(move *outcome, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current = nil
	move.finish(err)
}

// move is one attempt to take all the lease's keys off its retired carriers.
func (m *mover) move(ctx context.Context, newTerm uint64) error {
	// 1. In a new term, grant a new first carrier and retire all the others.
	if newTerm != 0 {
		if err := m.retryStep(ctx, func(ctx context.Context) error {
			granted, err := m.etcd.Grant(ctx, m.ttl)
			if err == nil {
				m.carriers.replace(newFirstCarrier(granted.ID, newTerm))
			}
			return err
		}); err != nil {
			return err
		}
	}
	// 2. Note the retired carriers, and only then list their claims, so that the list covers all of them.
	// A carrier that is retired later is left to the next move.
	old := m.carriers.snapshot()
	parts := slices.Collect(slices.Chunk(m.slots.stranded(), keysPerMove(moveWidth(m.etcd.MaxOps()))))
	// 3. Move the claims.
	if err := conn.EachAtOnce(ctx, len(parts), func(ctx context.Context, i int) error { return m.moveKeys(ctx, parts[i]...) }); err != nil {
		return err
	}
	// 4. Move the marker.
	if err := m.moveKeys(ctx, m.marker); err != nil {
		return err
	}
	// 5. Revoke the old carriers, and let renewals succeed again.
	if err := m.retryStep(ctx, func(ctx context.Context) error { return m.carriers.revoke(ctx, old.retired) }); err != nil {
		return err
	}
	m.carriers.markCleared(old)
	return nil
}

// retryStep repeats a step until etcd carries it out or refuses it. The step's time-out starts short, because a
// new leader drops requests, and then grows, so that a slow leader is still heard.
func (m *mover) retryStep(ctx context.Context, step func(context.Context) error) (err error) {
	timeout := retry.Backoff{First: min(m.ttl/6, 2*time.Second), Longest: m.ttl}
	for failures := range stepRetries.Attempts(ctx) {
		attempt, cancel := context.WithTimeout(ctx, timeout.After(failures))
		err = step(attempt)
		cancel()
		if err == nil || errors.Is(err, store.ErrNoLease) || errors.Is(err, store.ErrRefused) {
			break
		}
	}
	return err
}
