package redisstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/coco/coco/sdk/store"
)

const (
	inspectInterval = time.Second
	feedBacklog     = 256
	// maxInspectionLag ends an inspection that has fallen behind, or whose connection is silent.
	maxInspectionLag = 15 * time.Second
)

var (
	errInspectionLags = errors.New("redis: the subscription is more than " + maxInspectionLag.String() + " behind the server")
	errNewHistory     = errors.New("redis: the server was restarted, emptied or failed over")
	errForeignRecord  = errors.New("redis: a claim has queued behind a record that cannot be read")
	globCharacters    = regexp.MustCompile(`[*?\[\]\\]`)
)

// Inspect implements [store.Inspector] with one subscription to the whole prefix. It writes
// nothing, so it finds expired leases for itself, before any script has ended them.
func (s *Store) Inspect(ctx context.Context, report func(store.Update)) error {
	ctx, fail := context.WithCancelCause(ctx)
	in := &inspection{store: s, picture: newPicture(), report: report, fail: fail}
	in.lagging = time.AfterFunc(maxInspectionLag, func() { fail(errInspectionLags) })
	defer in.lagging.Stop()
	fail(in.run(ctx))
	return context.Cause(ctx)
}

// inspection is one call of Inspect.
type inspection struct {
	*picture
	store   *Store
	report  func(store.Update)
	fail    func(error)
	lagging *time.Timer
	// epoch changes when the server may have forgotten something.
	epoch string
}

// feed is a subscription. One connection loses no message, and a pong follows all that came before it.
type feed struct {
	messages chan *redis.Message
	pings    chan struct{}
}

// subscribe sends nil when the subscription has begun, and for each pong.
func (in *inspection) subscribe(ctx context.Context) feed {
	f := feed{make(chan *redis.Message, feedBacklog), make(chan struct{}, 1)}
	go func() {
		subscriber := in.store.link.shared.PSubscribe(ctx, globCharacters.ReplaceAllString(in.store.channels, `\$0`)+"*")
		var pinging sync.WaitGroup
		defer pinging.Wait()
		pinging.Go(func() {
			defer subscriber.Close()
			for {
				select {
				case <-f.pings:
					_ = subscriber.Ping(ctx) // The reader meets the same failure.
				case <-ctx.Done():
					return
				}
			}
		})
		for {
			event, err := subscriber.Receive(ctx)
			if err != nil {
				in.fail(wrapError(err))
				return
			}
			message, _ := event.(*redis.Message)
			select {
			case f.messages <- message:
			case <-ctx.Done():
				return
			}
		}
	}()
	return f
}

func (in *inspection) run(ctx context.Context) error {
	f := in.subscribe(ctx)
	select {
	case <-f.messages:
	case <-ctx.Done():
		return ctx.Err()
	}
	asOf := time.Now()
	reset, err := in.store.readAll(ctx)
	if err != nil {
		return err
	}
	reset.Reset, reset.AsOf = true, asOf
	in.send(reset)

	// The first pong ends the messages that the reads may have seen already.
	var pinged time.Time
	var expired store.Update
	var now time.Time
	for due := time.After(0); ; {
		select {
		case <-due:
			pinged = time.Now()
			if expired, now, err = in.expired(ctx); err != nil {
				return err
			}
			signal(f.pings)
		case message := <-f.messages:
			if message != nil {
				if strings.HasPrefix(message.Payload, "+? ") {
					return errForeignRecord
				}
				if channel := strings.TrimPrefix(message.Channel, in.store.channels); !strings.HasPrefix(channel, echoDir) {
					in.send(in.updateFor(channel, message.Payload))
				}
				continue
			}
			in.caughtUp = true
			expired.AsOf = pinged
			in.addOutdated(&expired, now)
			in.send(in.withClaims(expired))
			in.lagging.Reset(maxInspectionLag)
			due = time.After(inspectInterval)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (in *inspection) send(u store.Update) {
	u.Recalling = !in.caughtUp
	in.apply(&u)
	in.report(u)
}

// expired finds the leases that have run out, and reads the server's clock.
func (in *inspection) expired(ctx context.Context) (u store.Update, now time.Time, _ error) {
	s := in.store
	page := func(from int) command {
		return command{"ZRANGE", s.root + leasesKey, decimal(from), decimal(from + pageSize - 1), "WITHSCORES"}
	}
	answer, err := s.read(ctx, command{"TIME"}, command{"HMGET", s.root + metaKey, "v", "epoch"}, page(0))
	if err != nil {
		return u, now, err
	}
	now, version, epoch := answer.at(0).clock(), answer.at(1).at(0).text(), answer.at(1).at(1).text()
	if version != "" && version != "1" {
		return u, now, fmt.Errorf("%w: redis: the records have format version %s, and this release reads 1", store.ErrRefused, version)
	}
	if in.epoch != "" && in.epoch != epoch {
		return u, now, errNewHistory
	}
	in.epoch = epoch
	for from, leases := 0, answer.at(2).texts(); len(leases) > 0; leases = answer.at(0).texts() {
		for pair := range slices.Chunk(leases, 2) {
			id, expiry := store.LeaseID(reply{pair[0]}.number()), time.UnixMilli(reply{pair[1]}.number())
			if expiry.After(now) {
				return u, now, nil
			}
			if info, known := in.leases[id]; known {
				u.Leases.Gone = append(u.Leases.Gone, id)
				u.Losses.Put = append(u.Losses.Put, store.Loss{LeaseInfo: info, NotBefore: expiry, NotAfter: expiry, ClaimsKnown: true})
			}
		}
		// A lease that shifts to an earlier page meanwhile is found the next time.
		from += pageSize
		if answer, err = s.read(ctx, page(from)); err != nil {
			return u, now, err
		}
	}
	return u, now, nil
}
