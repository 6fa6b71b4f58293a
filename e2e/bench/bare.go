package main

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// bareBatch is half of etcd's 128 operations, since a put comes with a count.
const bareBatch = 64

// bareWrite puts a key, or deletes it if created is set.
type bareWrite struct {
	queue, key string
	// created is the key's create revision, which the put's commit sets.
	created int64
	done    chan error
}

// commit sends writes in one request.
type commit func(ctx context.Context, writes []*bareWrite) error

var errGuard = errors.New("the guard of a bare write did not hold")

// bareLock is the floor of a plain lock. It makes the two writes that a cycle needs and nothing
// else: it renews, watches and retries nothing. Its clients are in one process and pass turns in
// memory, so it is a measure and no lock that anyone could use.
func bareLock(roundTrip time.Duration, open func(*cleanups) (commit, error)) contender {
	queues := &bareQueues{last: map[string]*bareTurn{}}
	var serial atomic.Int64
	return contender{"floor", func(done *cleanups, goroutines int) ([]cycle, error) {
		send, err := open(done)
		if err != nil {
			return nil, err
		}
		write := func(ctx context.Context, w *bareWrite) error { return send(ctx, []*bareWrite{w}) }
		if goroutines > 1 {
			write = batched(send, max(2, goroutines/bareBatch)+int(roundTrip/time.Millisecond), done)
		}
		client, cycles := serial.Add(1), make([]cycle, goroutines)
		for i := range cycles {
			// A goroutine reuses its key, because etcd walks the deleted keys of a range.
			slot, reply := strconv.FormatInt(serial.Add(1), 36), make(chan error, 1)
			cycles[i] = func(ctx context.Context, name string, inside func()) error {
				w := &bareWrite{queue: peerPrefix + name + "/", done: reply}
				w.key = w.queue + slot
				if err := write(ctx, w); err != nil {
					return err
				}
				return queues.takeTurn(name, client, inside, func() error { return write(ctx, w) })
			}
		}
		return cycles, nil
	}}
}

// batched gathers the writes that are ready at once, with at most so many requests in flight.
func batched(send commit, inFlight int, done *cleanups) func(context.Context, *bareWrite) error {
	ctx, stop := context.WithCancel(context.Background())
	pending, lanes := make(chan *bareWrite, 1024), make(chan struct{}, inFlight)
	done.add(func() {
		stop()
		close(pending)
	})
	go func() {
		for first := range pending {
			lanes <- struct{}{}
			runtime.Gosched() // Callers that one reply has woken get to add their next writes.
			writes := append(make([]*bareWrite, 0, bareBatch), first)
			for len(writes) < bareBatch && len(pending) > 0 {
				writes = append(writes, <-pending)
			}
			go func() {
				err := send(ctx, writes)
				for _, w := range writes {
					w.done <- err
				}
				<-lanes
			}()
		}
	}()
	return func(ctx context.Context, w *bareWrite) error {
		pending <- w
		select {
		case err := <-w.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// bareQueues knows the last claim of each name.
type bareQueues struct {
	mu   sync.Mutex
	last map[string]*bareTurn
}

// bareTurn is one claim. A successor in the same client enters once it has left, as in a local
// hand-off, and any other once it and all before it have been removed.
type bareTurn struct {
	client        int64
	left, removed sync.WaitGroup
}

func (q *bareQueues) takeTurn(name string, client int64, inside func(), remove func() error) error {
	own := &bareTurn{client: client}
	own.left.Add(1)
	own.removed.Add(1)
	q.mu.Lock()
	ahead := q.last[name]
	q.last[name] = own
	q.mu.Unlock()

	if ahead != nil && ahead.client == client {
		ahead.left.Wait()
	} else if ahead != nil {
		ahead.removed.Wait()
	}
	inside()
	own.left.Done()
	err := remove()
	if ahead != nil {
		ahead.removed.Wait()
	}
	own.removed.Done()

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.last[name] == own {
		delete(q.last, name)
	}
	return err
}

// bareCommit guards each write, and counts each queue that it puts a key in.
func (c *cluster) bareCommit(done *cleanups) (commit, error) {
	connection, err := c.connect(done)
	if err != nil {
		return nil, err
	}
	session, err := newSession(connection, done)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, writes []*bareWrite) error {
		guards, ops, counted := make([]clientv3.Cmp, len(writes)), make([]clientv3.Op, 0, 2*len(writes)), ""
		for i, w := range writes {
			guards[i] = clientv3.Compare(clientv3.CreateRevision(w.key), "=", w.created)
			if w.created != 0 {
				ops = append(ops, clientv3.OpDelete(w.key))
				continue
			}
			ops = append(ops, clientv3.OpPut(w.key, "", clientv3.WithLease(session.Lease())))
			if w.queue != counted {
				ops, counted = append(ops, clientv3.OpGet(w.queue, clientv3.WithPrefix(), clientv3.WithCountOnly())), w.queue
			}
		}
		resp, err := connection.Txn(ctx).If(guards...).Then(ops...).Commit()
		if err != nil {
			return err
		}
		if !resp.Succeeded {
			return errGuard
		}
		for _, w := range writes {
			w.created = resp.Header.Revision
		}
		return nil
	}, nil
}

// bareCommit pipelines a SET NX or a DEL for each write.
func (s redisServer) bareCommit(done *cleanups) (commit, error) {
	client := s.connect(done)
	return func(ctx context.Context, writes []*bareWrite) error {
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, w := range writes {
				if w.created != 0 {
					pipe.Del(ctx, w.key)
				} else {
					pipe.SetNX(ctx, w.key, "", defaultLease)
				}
				w.created = 1
			}
			return nil
		})
		return err
	}, nil
}
