package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/sdk/store"
)

// The actions, as batch.lua spells them.
const (
	enqueue        = 'e'
	enqueueIfEmpty = 'i'
	remove         = 'r'
	leave          = 'l'
)

// The answers to a removal that are not "no".
const (
	removed = 1
	// unlisted is success if the lease lives: the Redis client sends a script again after a time-out.
	unlisted = 2
)

// write is one claim on its way into its queue, or out.
type write struct {
	ctx      context.Context
	id       store.ClaimID
	resource store.Resource
	text     string
	action   byte
	peek     bool
	// novel marks the enqueue of a claim that no earlier write has enqueued.
	novel bool

	// done makes the outcome readable, if another goroutine sends the write.
	done chan struct{}
	outcome
}

type outcome struct {
	err    error
	answer int64
	peeked *store.Queue
}

// handOver returns a copy for another goroutine to send.
func (w write) handOver() *write {
	w.done = make(chan struct{})
	return &w
}

// send gives every write its outcome, or else none and returns why.
func (l *lease) send(ctx context.Context, client redis.Scripter, number int64, batch []*write) error {
	n := len(batch)
	args, actions := make([]any, 3+3*n, 4+3*n), make([]byte, n)
	var peeks []store.Resource
	for i, w := range batch {
		actions[i], args[3+i], args[3+n+i], args[3+2*n+i] = w.action, int64(w.id), resourceText(w.resource), w.text
		if w.peek && !slices.Contains(peeks, w.resource) {
			peeks, args = append(peeks, w.resource), append(args, args[3+n+i])
		}
	}
	args[0], args[1], args[2] = &l.name, number, string(actions)
	script := batchScript
	if n == 1 && (batch[0].novel || batch[0].action == leave) {
		script = loneScript
	}
	answers, err := l.store.call(ctx, client, script, l.store.meta, args)
	if err != nil {
		return err
	}
	if answer, alone := answers.value.(int64); alone {
		batch[0].answer = answer
		return nil
	}

	peeked := make([]*store.Queue, len(peeks))
	for i, r := range peeks {
		if records := answers.at(n + 1 + i).texts(); records != nil {
			peeked[i] = new(decodeQueue(r, records, answers.at(n).number()))
		}
	}
	for i, w := range batch {
		if failure := answers.at(i).text(); failure != "" {
			w.err = explain(errors.New(failure))
		} else if w.answer = answers.at(i).number(); w.peek {
			w.peeked = peeked[slices.Index(peeks, w.resource)]
		}
	}
	return nil
}
