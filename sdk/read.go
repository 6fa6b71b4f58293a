package sdk

import (
	"cmp"
	"context"
	"slices"

	"github.com/coco/coco/sdk/store"
)

// reading is a queue as the store had it, with the rule applied.
type reading struct {
	store.Queue
	holders int
}

func newReading(q store.Queue) reading { return reading{q, store.Admitted(q.Claims)} }

// place counts the claims with a lower token.
func (r *reading) place(token int64) int {
	i, _ := slices.BinarySearchFunc(r.Claims, token, func(c store.Claim, token int64) int { return cmp.Compare(c.Token, token) })
	return i
}

// before returns the part of the queue that is ahead of c, which is all of it if c has no token yet.
func (r *reading) before(c *store.Claim) *reading {
	if c.Token == 0 {
		return r
	}
	n := r.place(c.Token)
	return &reading{store.Queue{Claims: r.Claims[:n], Horizon: r.Horizon}, min(r.holders, n)}
}

// backward yields the claims from the last to the first, and whether each is admitted.
func (r *reading) backward(yield func(*store.Claim, bool) bool) {
	for i := len(r.Claims) - 1; i >= 0 && yield(&r.Claims[i], i < r.holders); {
		i--
	}
}

// judge gives its verdict on a claim that was placed before the reading. It needs client.mu.
func (r *reading) judge(cl *claim) {
	// Only an unreadable record can share a token.
	for i := r.place(cl.Token); i < len(r.Claims) && r.Claims[i].Token == cl.Token; i++ {
		if sameClaim(&r.Claims[i], &cl.Claim) {
			cl.verdict(true, i < r.holders)
			return
		}
	}
	cl.verdict(false, false)
}

// hasRoom reports whether c would be admitted if it joined now.
func (r *reading) hasRoom(c *store.Claim) bool {
	var load store.Load
	for i := range r.holders {
		load.Add(&r.Claims[i])
	}
	return r.holders == len(r.Claims) && load.Admits(c)
}

// sharedRead serves every caller that asked before it was sent.
type sharedRead struct {
	done    chan struct{}
	reading reading
	err     error
}

// read returns the queue as it was at some moment since the call. A herd of callers costs two
// reads. It takes client.mu itself.
func (q *queue) read(ctx context.Context) (*reading, error) {
	c := q.client
	c.mu.Lock()
	if q.nextRead == nil {
		q.nextRead = &sharedRead{done: make(chan struct{})}
	}
	next := q.nextRead
	if !q.reading {
		q.reading = true
		q.users++
		c.spawn(q.serveReads)
	}
	c.mu.Unlock()
	select {
	case <-next.done:
		return &next.reading, next.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *queue) serveReads() {
	c := q.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for failures := 0; q.nextRead != nil; failures++ {
		r := q.nextRead
		q.nextRead = nil
		c.mu.Unlock()
		ctx, cancel := context.WithTimeout(c.life, attemptTimeout(failures))
		read, err := c.store.Queue(ctx, q.resource)
		cancel()
		r.reading, r.err = newReading(read), err
		close(r.done)
		if err == nil {
			failures = -1
		}
		c.mu.Lock()
	}
	q.reading = false
	q.release()
}

// readQueue is read, with the call's retries. It gives up client.mu meanwhile.
func (k *call) readQueue(q *queue) (r *reading, err error) {
	k.client.mu.Unlock()
	defer k.client.mu.Lock()
	err = k.try("read", func(ctx context.Context) (err error) {
		r, err = q.read(ctx)
		return err
	})
	return r, err
}
