package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var (
	// job is the resource of most cases.
	job = rig.Lock("job")

	someone = store.Owner{Name: "pod \"é\"\n", Host: "host-1", PID: 4711, Program: "billing"}

	// awkwardNames would collide, or match each other, under careless escaping.
	awkwardNames = []string{
		"a", "A", "ab", "a/b", "a%2Fb", "a%2fb", "a/", "/a", "a//b", "a/../b", "a:b", "a b", "a ", "a\x00", "a\x00b",
		"a\nb", "a*", "a?", "[a]", "{a}", "a}", `a\`, `"a'`, "a%", "a_", "\u00e9", "e\u0301", "\U0010ffff",
		strings.Repeat("鍵", 256),
	}
)

// holder is a lease that numbers its own claims, as the SDK does.
type holder struct {
	store.Lease
	env    *env
	lastID atomic.Int64
	closed bool
}

// grant starts a lease through a connection of its own.
func (e *env) grant(ttl time.Duration) *holder {
	e.Helper()
	lease, err := e.Connect().Grant(e.Ctx, someone, ttl)
	e.OK(err)
	h := &holder{Lease: lease, env: e}
	e.Undo(func(ctx context.Context) {
		if !h.closed {
			_ = h.Close(ctx, store.Clean) // Only tidying: the cases that test Close check it.
		}
	})
	return h
}

// claim makes an exclusive claim that is not yet queued.
func (h *holder) claim(r store.Resource) store.Claim {
	return store.Claim{
		Resource: r, Lease: h.ID(), ID: store.ClaimID(h.lastID.Add(1)), Weight: 1, Limit: 1, Since: time.Now(),
	}
}

// put enqueues c, and returns it as the SDK would then know it.
func (h *holder) put(ctx context.Context, c store.Claim, opts store.EnqueueOptions) (store.Claim, store.Placement, error) {
	placed, err := h.Enqueue(ctx, c, opts)
	c.Key, c.Token = placed.Key, placed.Token
	return c, placed, err
}

func (h *holder) place(c store.Claim, opts store.EnqueueOptions) (store.Claim, store.Placement) {
	h.env.Helper()
	c, placed, err := h.put(h.env.Ctx, c, opts)
	h.env.OK(err)
	return c, placed
}

func (h *holder) join(r store.Resource) store.Claim {
	h.env.Helper()
	c, _ := h.place(h.claim(r), store.EnqueueOptions{})
	h.env.True(c.Token > 0, "Enqueue gave the token %d", c.Token)
	return c
}

func (h *holder) leave(c store.Claim) {
	h.env.Helper()
	h.env.OK(h.Remove(h.env.Ctx, c))
}

func (h *holder) end(how store.Ending) {
	h.env.Helper()
	h.closed = true
	h.env.OK(h.Close(h.env.Ctx, how))
}

func sameClaim(a, b store.Claim) bool {
	return a.Resource == b.Resource && a.Ref() == b.Ref() && a.Key == b.Key && a.Token == b.Token
}

func (e *env) sameClaims(what string, got []store.Claim, want ...store.Claim) {
	e.Helper()
	e.True(slices.EqualFunc(got, want, sameClaim), "%s:\n got %+v\nwant %+v", what, got, want)
}

// queueIs checks r's queue as it is now.
func (e *env) queueIs(r store.Resource, want ...store.Claim) {
	e.Helper()
	e.sameClaims("the queue of "+r.String(), e.Claims(r), want...)
}

// expires checks that something that lasts for ttl from start goes, and not too soon. The clock is
// read after the answer, so a slow machine cannot make the check fail.
func (e *env) expires(what string, start time.Time, ttl time.Duration, gone func() bool) {
	e.Helper()
	e.Within(ttl, what+" expires", gone)
	e.True(time.Since(start) >= ttl, "%s lasted %v, want at least %v", what, time.Since(start), ttl)
}

var basicCases = []testCase{
	{name: "an empty store answers", run: func(e *env) {
		e.OK(e.Store.Ping(e.Ctx))
		e.queueIs(job)
		e.Is(rig.Err(e.Store.ReadLatch(e.Ctx, "job")), store.ErrNoLatch)
		rig.Equal(e.Rig, "RunDone", e.runDone("job", "monday"), false)
		owners, err := e.Store.Owners(e.Ctx, nil)
		e.OK(err)
		rig.Equal(e.Rig, "owners of no leases", len(owners), 0)
	}},
	{name: "an ended context brings no false answer", run: func(e *env) {
		h, latch := e.grant(long), e.createLatch("job", 2, long)
		c := h.join(onceJob)
		ended, cancel := context.WithCancel(e.Ctx)
		cancel()
		e.OK(e.Go(func(context.Context) error {
			for call, err := range map[string]error{
				"Ping": e.Store.Ping(ended), "Queue": rig.Err(e.Store.Queue(ended, job)),
				"Owners":  rig.Err(e.Store.Owners(ended, []store.LeaseID{h.ID()})),
				"RunDone": rig.Err(e.Store.RunDone(ended, "job", "monday")), "Renew": h.Renew(ended),
				"Enqueue": rig.Err(h.Enqueue(ended, h.claim(job), store.EnqueueOptions{})),
				"Claims":  rig.Err(h.Claims(ended)), "RecordRun": h.RecordRun(ended, c, "monday", long),
				"ReadLatch": rig.Err(e.Store.ReadLatch(ended, "job")), "Remove": h.Remove(ended, c),
				"CountDown": rig.Err(e.Store.CountDown(ended, latch, "part")),
			} {
				if isAnswer(err) {
					e.Errorf("%s with an ended context answered %q", call, err)
				}
			}
			return nil
		}).Wait())
		e.OK(h.Renew(e.Ctx))
	}},
	{name: "names are exact", run: func(e *env) {
		h := e.grant(long)
		claims := make([]store.Claim, len(awkwardNames))
		e.Together(len(claims), func(ctx context.Context, i int) (err error) {
			claims[i], _, err = h.put(ctx, h.claim(rig.Lock(awkwardNames[i])), store.EnqueueOptions{IfEmpty: true})
			return err
		})
		for _, c := range claims {
			e.queueIs(c.Resource, c)
		}
		h.claimsAre(claims...)
	}},
	{name: "kinds are separate", run: func(e *env) {
		h := e.grant(long)
		e.createLatch("job", 1, long)
		var claims []store.Claim
		for _, kind := range store.Kinds() {
			claims = append(claims, h.join(store.Resource{Kind: kind, Name: "job"}))
		}
		for _, c := range claims {
			e.queueIs(c.Resource, c)
		}
	}},
	{name: "namespaces are separate", run: func(e *env) {
		neighbour := &env{Rig: rig.New(e.T, e.Clock, sync.OnceValue(func() store.Store { return e.open(e.T, e.namespace+"2") }))}
		var claims []store.Claim
		for _, side := range []*env{e, neighbour} {
			h := side.grant(long)
			side.queueIs(onceJob)
			side.Is(rig.Err(side.Store.ReadLatch(e.Ctx, "job")), store.ErrNoLatch)
			rig.Equal(e.Rig, "RunDone", side.runDone("job", "monday"), false)
			claims = append(claims, h.join(onceJob))
			side.createLatch("job", 1, long)
			side.OK(h.RecordRun(e.Ctx, claims[len(claims)-1], "monday", long))
		}
		e.queueIs(onceJob, claims[0])
		neighbour.queueIs(onceJob, claims[1])
	}},
}

// isAnswer reports whether the SDK would believe err and not try again.
func isAnswer(err error) bool {
	answers := []error{store.ErrNoLease, store.ErrNoClaim, store.ErrNoLatch, store.ErrRefused}
	return slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(err, answer) })
}
