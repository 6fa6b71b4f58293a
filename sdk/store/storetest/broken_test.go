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

// These defects are in answers on which the SDK grants a hold, or takes a claim for lost, without a further read.
const (
	firstWhenRepeated defect = "calls a repeated claim first"
	peeksAtOwnLease   defect = "peeks only at the claims of one lease"
	peeksBeforeWrite  defect = "peeks before it writes"

	turnAtOnce     defect = "gives a turn without waiting"
	turnUnchecked  defect = "gives a turn as soon as the claim ahead has left"
	turnWhenAbsent defect = "gives a turn to a claim that has left"
	turnByLease    defect = "gives a turn when any claim of the lease is first"

	aheadAlwaysAll defect = "takes the nearest claims for all that are ahead"
	aheadOfAbsent  defect = "reads ahead of a claim that has left"
	awaitsNearest  defect = "awaits the departure of the nearest claim alone"

	highReadHorizon   defect = "gives a read too high a horizon"
	highPeekHorizon   defect = "gives a peek too high a horizon"
	highChangeHorizon defect = "gives a change too high a horizon"
	lowReadHorizon    defect = "ends the horizon of a read at its last claim"
	lowPeekHorizon    defect = "ends the horizon of a peek at its last claim"
	lowChangeHorizon  defect = "ends the horizon of a change at its last claim"
	lateHorizon       defect = "reads the horizon after the claims"

	losesArrivals defect = "does not report a claim that joins"
	startsEmpty   defect = "starts a watch from an empty queue"
	flickers      defect = "reports an empty queue for a moment"

	reapsTheLiving defect = "reaps a live lease"
	reapsEarly     defect = "reaps a lease just before its time"
	reapsInWord    defect = "says that it has reaped a live lease"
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

	firstWhenRepeated: {"Store/Queue/First is never said behind a claim"},
	peeksAtOwnLease:   {"Store/Queue/First is never said behind a claim", "SDK/Semaphore/a large request is not starved"},
	peeksBeforeWrite:  {"Store/Queue/First is never said behind a claim"},
	turnAtOnce:        {"Store/Watch/AwaitTurn waits for the claim ahead", "SDK/Waiting/a crowd of clients is served in order though some leave"},
	turnUnchecked:     {"Store/Watch/AwaitTurn waits for the claim ahead"},
	turnWhenAbsent:    {"Store/Watch/AwaitTurn waits for the claim ahead"},
	turnByLease:       {"Store/Watch/AwaitTurn tells a claim from the others of its lease"},
	aheadAlwaysAll:    {"Store/Crowd/ReadAhead reads the nearest claims"},
	aheadOfAbsent:     {"Store/Crowd/ReadAhead reads the nearest claims"},
	awaitsNearest:     {"Store/Crowd/AwaitDeparture waits for any of its claims"},
	highReadHorizon:   {"Store/Queue/tokens rise past an empty queue"},
	highPeekHorizon:   {"Store/Queue/the horizon covers claims that left from the back"},
	highChangeHorizon: {"Store/Watch/WatchQueue starts fresh and follows"},
	lowReadHorizon:    {"Store/Queue/the horizon covers claims that left from the back"},
	lowPeekHorizon:    {"Store/Queue/the horizon covers claims that left from the back"},
	lowChangeHorizon:  {"Store/Watch/WatchQueue starts fresh and follows"},
	lateHorizon:       {"Store/Queue/a read lists every claim up to its horizon"},
	losesArrivals:     {"Store/Watch/WatchQueue starts fresh and follows"},
	startsEmpty:       {"Store/Watch/WatchQueue starts fresh and follows"},
	flickers:          {"Store/Watch/WatchQueue reports only states that the queue had"},
	reapsTheLiving:    {"Store/Reap/a live lease stays, and need not be asked about soon"},
	reapsEarly:        {"Store/Reap/a lease is not ended before its time"},
	reapsInWord:       {"Store/Reap/a live lease stays, and need not be asked about soon"},
}

// These variables tell a child process which defect its store has, and whether to wrap that store.
const defectVariable, wrapVariable = "STORETEST_DEFECT", "STORETEST_WRAP"

// The suite is meant to fail here, so it runs in a child process.
func TestSuite(t *testing.T) {
	if d, child := os.LookupEnv(defectVariable); child {
		storetest.Run(t, storetest.Config{InMemory: true, Open: func(*testing.T, string) store.Store {
			s := &brokenStore{Store: memstore.New(memstore.WithLogger(slog.New(slog.DiscardHandler))), defect: defect(d)}
			if os.Getenv(wrapVariable) != "" {
				return wrapper{s}
			}
			return s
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

// wrapper has no optional interface of its own.
type wrapper struct{ store.Store }

func (w wrapper) Unwrap() store.Store { return w.Store }

func TestAWrapperWithUnwrapGetsTheOptionalCases(t *testing.T) {
	t.Setenv(wrapVariable, "yes")
	all := []string{"SDK/Waiting/a waiter does not poll a store that notifies"}
	for _, d := range []defect{losesDepartures, turnAtOnce, reapsTheLiving} {
		all = append(all, caughtBy[d]...)
		expect(t, d, "FAIL", caughtBy[d])
	}
	expect(t, "", "PASS", all)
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
	*memstore.Store
	defect defect
	cache  sync.Map
	// leases has each *brokenLease by its id.
	leases sync.Map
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
	if err != nil {
		return nil, err
	}
	broken := &brokenLease{Lease: lease, store: s, expires: time.Now().Add(ttl)}
	s.leases.Store(lease.ID(), broken)
	return broken, nil
}

// Reap is right only for a lease that is never renewed, which is enough for the cases that call it.
func (s *brokenStore) Reap(ctx context.Context, id store.LeaseID, _ []store.Claim) (time.Duration, error) {
	found, _ := s.leases.Load(id)
	l := found.(*brokenLease)
	left := time.Until(l.expires)
	if s.defect == reapsInWord {
		return 0, store.ErrNoLease
	}
	if s.defect == reapsTheLiving || s.defect == reapsEarly && left < time.Second {
		_ = l.Close(ctx, store.Lost)
	}
	_, err := l.Claims(ctx)
	return left, err
}

// spoilHorizon gives the horizon of these claims, as a store with the high or the low defect would.
func (s *brokenStore) spoilHorizon(horizon int64, claims []store.Claim, high, low defect) int64 {
	switch {
	case s.defect == high:
		return horizon + 1
	case s.defect == low && len(claims) > 0:
		return claims[len(claims)-1].Token
	}
	return horizon
}

func (s *brokenStore) AwaitTurn(ctx context.Context, mine, ahead store.Claim) (bool, error) {
	if s.defect == turnAtOnce {
		return true, nil
	}
	first, err := s.Store.AwaitTurn(ctx, mine, ahead)
	q, _ := s.Store.Queue(ctx, mine.Resource)
	switch s.defect {
	case turnUnchecked:
		first = true
	case turnWhenAbsent:
		first = len(q.Claims) == 0 || q.Claims[0].Token >= mine.Token
	case turnByLease:
		first = len(q.Claims) > 0 && q.Claims[0].Lease == mine.Lease
	}
	return first, err
}

func (s *brokenStore) ReadAhead(ctx context.Context, mine store.Claim, n int, known []store.Claim) (store.Ahead, error) {
	read, err := s.Store.ReadAhead(ctx, mine, n, known)
	if s.defect == aheadAlwaysAll && !read.Gone || s.defect == aheadOfAbsent && read.Gone {
		read.All, read.Gone = true, false
	}
	return read, err
}

func (s *brokenStore) AwaitDeparture(ctx context.Context, mine store.Claim, ahead []store.Claim) error {
	if s.defect == awaitsNearest {
		ahead = ahead[len(ahead)-1:]
	}
	return s.Store.AwaitDeparture(ctx, mine, ahead)
}

func (s *brokenStore) Queue(ctx context.Context, r store.Resource) (store.Queue, error) {
	q, err := s.Store.Queue(ctx, s.resource(r))
	if s.defect == forgetsHorizon && len(q.Claims) == 0 {
		q.Horizon = 0
	}
	q.Horizon = s.spoilHorizon(q.Horizon, q.Claims, highReadHorizon, lowReadHorizon)
	if s.defect == lateHorizon {
		time.Sleep(5 * time.Millisecond)
		later, _ := s.Store.Queue(ctx, r)
		q.Horizon = later.Horizon
	}
	if s.defect == cachesReads {
		if previous, ok := s.cache.Swap(r, q); ok {
			q = previous.(store.Queue)
		}
	}
	return q, err
}

func (s *brokenStore) WatchQueue(ctx context.Context, r store.Resource, report func(store.Change)) error {
	var claims []store.Claim
	return s.Store.WatchQueue(ctx, r, func(change store.Change) {
		claims = slices.DeleteFunc(claims, func(c store.Claim) bool { return change.Reset || slices.Contains(change.Left, c.Key) })
		claims = append(claims, change.Joined...)
		change.Horizon = s.spoilHorizon(change.Horizon, change.Joined, highChangeHorizon, lowChangeHorizon)
		switch {
		case s.defect == losesDepartures && len(change.Left) > 0:
			return
		case s.defect == losesArrivals && !change.Reset, s.defect == startsEmpty && change.Reset:
			change.Joined = nil
		case s.defect == flickers && !change.Reset:
			report(store.Change{Reset: true, Horizon: change.Horizon})
			change = store.Change{Reset: true, Joined: slices.Clone(claims), Horizon: change.Horizon}
		}
		report(change)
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
	store   *brokenStore
	expires time.Time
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
	repeated := slices.ContainsFunc(queued, func(q store.Claim) bool { return q.ID == c.ID })
	if l.has(enqueuesTwice) && repeated {
		c.ID += 1000
	}
	placed, err := l.Lease.Enqueue(ctx, c, opts)
	placed.First = placed.First || l.has(alwaysFirst) || l.has(firstWhenRepeated) && repeated
	if q := placed.Queue; q != nil {
		q.Horizon = l.store.spoilHorizon(q.Horizon, q.Claims, highPeekHorizon, lowPeekHorizon)
		q.Claims = slices.DeleteFunc(q.Claims, func(other store.Claim) bool {
			return l.has(peeksAtOwnLease) && other.Lease != l.ID() || l.has(peeksBeforeWrite) && other.Token == placed.Token
		})
	}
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
