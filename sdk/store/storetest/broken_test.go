package storetest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/coco/coco/internal/testenv/onethread"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk/store"
	"github.com/coco/coco/sdk/store/storetest"
)

// defect is a mistake that the author of a store might make.
type defect string

const (
	roundsDown       defect = "rounds a lease down"
	neverExpires     defect = "never expires a lease"
	idleRenewal      defect = "acknowledges renewals without renewing"
	deadRenewal      defect = "acknowledges the renewal of a dead lease"
	revokesAbandoned defect = "revokes an abandoned lease"
	alwaysFirst      defect = "calls every claim first"
	ignoresIfEmpty   defect = "ignores IfEmpty"
	enqueuesTwice    defect = "enqueues a repeated claim again"
	removesByName    defect = "removes whatever the lease has on the resource"
	foldsCase        defect = "folds the case of names"
	cachesReads      defect = "reads from a cache"
	forgetsHorizon   defect = "forgets the horizon of an empty queue"
	losesDepartures  defect = "loses notifications"
	recounts         defect = "counts a part again"
	latchByName      defect = "ignores the id of a latch"
	recordsAnyway    defect = "records a run for anyone"
)

// caughtBy names, for each defect, cases that must fail.
var caughtBy = map[defect][]string{
	roundsDown:       {"Store/Lease/expiry is never early and is final"},
	neverExpires:     {"Store/Lease/an abandoned lease expires", "SDK/Every/Lock/a holder that is cut off is told first"},
	idleRenewal:      {"Store/Lease/Renew gives the whole ttl again", "SDK/Loss/renewals keep a hold past its lease"},
	deadRenewal:      {"Store/Lease/expiry is never early and is final", "SDK/Loss/an overrun holder cannot touch its successor"},
	revokesAbandoned: {"Store/Lease/an abandoned lease expires", "SDK/Closing/Close names an unreleased hold and leaves its claim"},
	alwaysFirst:      {"Store/Queue/First is never said behind a claim", "SDK/Every/Lock/one is inside at a time"},
	ignoresIfEmpty:   {"Store/Queue/IfEmpty lets one of many in"},
	enqueuesTwice:    {"Store/Queue/a repeated Enqueue writes nothing", "SDK/Stranded/an acquire delivered twice needs one release"},
	removesByName:    {"Store/Queue/Remove takes only the claim it names", "SDK/Stranded/a re-sent release spares the next hold"},
	foldsCase:        {"Store/Basics/names are exact"},
	cachesReads:      {"Store/Queue/every read sees the writes before it"},
	forgetsHorizon:   {"Store/Queue/tokens rise past an empty queue"},
	losesDepartures:  {"Store/Watch/WatchQueue starts fresh and follows", "SDK/Semaphore/a large request is not starved"},
	recounts:         {"Store/Latch/a part counts once and zero is the floor", "SDK/Latch/a CountDown counts once whatever is retried"},
	latchByName:      {"Store/Latch/a deleted latch leaves nothing to the next", "SDK/Latch/Delete is no success and a handle stays with its latch"},
	recordsAnyway:    {"Store/Run/only a queued claim records", "SDK/Once/a run whose claim was removed is not recorded"},
}

// defectVariable tells a child process which defect its store has.
const defectVariable = "STORETEST_DEFECT"

// The suite is meant to fail here, so it runs in a child process.
func TestSuite(t *testing.T) {
	if d, child := os.LookupEnv(defectVariable); child {
		storetest.Run(t, storetest.Config{InMemory: true, Open: func(*testing.T, string) store.Store {
			s := memstore.New(memstore.WithLogger(slog.New(slog.DiscardHandler)))
			return &brokenStore{Store: s, Notifier: s, defect: defect(d)}
		}})
		return
	}
	var all []string
	for d, cases := range caughtBy {
		all = append(all, cases...)
		t.Run("fails on a store that "+string(d), func(t *testing.T) { expect(t, d, "FAIL", cases) })
	}
	t.Run("passes those cases with no defect", func(t *testing.T) { expect(t, "", "PASS", all) })
}

func expect(t *testing.T, d defect, verdict string, cases []string) {
	t.Helper()
	var names []string
	for _, c := range cases {
		names = append(names, "TestSuite/"+strings.ReplaceAll(c, " ", "_"))
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run="+strings.Join(names, "|"))
	child.Env = append(os.Environ(), defectVariable+"="+string(d))
	output, err := child.CombinedOutput()
	if (err == nil) != (verdict == "PASS") {
		t.Errorf("the suite ended with %v, want %s", err, verdict)
	}
	for _, name := range names {
		if !strings.Contains(string(output), "--- "+verdict+": "+name+" ") {
			t.Errorf("%s did not %s:\n%s", name, verdict, output)
		}
	}
}

type brokenStore struct {
	store.Store
	store.Notifier
	defect defect
	cache  sync.Map
}

func (s *brokenStore) resource(r store.Resource) store.Resource {
	if s.defect == foldsCase {
		r.Name = strings.ToLower(r.Name)
	}
	return r
}

func (s *brokenStore) Grant(ctx context.Context, owner store.Owner, ttl time.Duration) (store.Lease, error) {
	if s.defect == roundsDown {
		ttl = ttl.Truncate(time.Second)
	}
	if s.defect == neverExpires {
		ttl = time.Hour
	}
	lease, err := s.Store.Grant(ctx, owner, ttl)
	return &brokenLease{lease, s}, err
}

func (s *brokenStore) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	q, err := s.Store.Queue(ctx, s.resource(r))
	if s.defect == forgetsHorizon && len(q.Claims) == 0 {
		q.Horizon = 0
	}
	if s.defect == cachesReads {
		if previous, ok := s.cache.Swap(r, q); ok {
			q = previous.(store.Queue)
		}
	}
	return q, err
}

func (s *brokenStore) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	return s.Notifier.WatchQueue(ctx, r, func(change store.Change) {
		if s.defect != losesDepartures || len(change.Left) == 0 {
			report(change)
		}
	})
}

func (s *brokenStore) CountDown(ctx context.Context, l store.Latch, part string) (store.Latch, error) {
	if s.defect == recounts {
		part = rand.Text()
	}
	if now, err := s.ReadLatch(ctx, l.Name); err == nil && s.defect == latchByName {
		l = now
	}
	return s.Store.CountDown(ctx, l, part)
}

type brokenLease struct {
	store.Lease
	store *brokenStore
}

func (l *brokenLease) has(d defect) bool { return l.store.defect == d }

func (l *brokenLease) Renew(ctx context.Context) error {
	if l.has(idleRenewal) {
		return nil
	}
	err := l.Lease.Renew(ctx)
	if l.has(deadRenewal) && errors.Is(err, store.ErrNoLease) {
		return nil
	}
	return err
}

func (l *brokenLease) Enqueue(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Placement, error) {
	c.Resource = l.store.resource(c.Resource)
	opts.IfEmpty = opts.IfEmpty && !l.has(ignoresIfEmpty)
	queued, _ := l.Claims(ctx)
	if l.has(enqueuesTwice) && slices.ContainsFunc(queued, func(q store.Claim) bool { return q.ID == c.ID }) {
		c.ID += 1000
	}
	placed, err := l.Lease.Enqueue(ctx, c, opts)
	placed.First = placed.First || l.has(alwaysFirst)
	return placed, err
}

func (l *brokenLease) Remove(ctx context.Context, c store.Claim) error {
	queued, _ := l.Claims(ctx)
	for _, q := range queued {
		if l.has(removesByName) && q.Resource == c.Resource {
			c = q
		}
	}
	return l.Lease.Remove(ctx, c)
}

func (l *brokenLease) RecordRun(ctx context.Context, c store.Claim, run string, keep time.Duration) error {
	if l.has(recordsAnyway) {
		c.ID, c.Token = c.ID+1000, 0
		_, _ = l.Enqueue(ctx, c, store.EnqueueOptions{})
		defer func() { _ = l.Remove(ctx, c) }()
	}
	return l.Lease.RecordRun(ctx, c, run, keep)
}

func (l *brokenLease) Close(ctx context.Context, how store.Ending) error {
	if l.has(revokesAbandoned) {
		how = store.Clean
	}
	return l.Lease.Close(ctx, how)
}
