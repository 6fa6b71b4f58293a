package proxy

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// chunk is what one read returned. A chunk with no bytes is the end of the stream.
type chunk struct {
	bytes []byte
	read  time.Time
}

// backlog has the chunks that are on their way in one direction. It has no limit, because a limit
// would turn the link's delay into a cap on its throughput.
type backlog struct {
	mu     sync.Mutex
	grown  sync.Cond
	chunks []chunk
}

func (b *backlog) add(data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.chunks = append(b.chunks, chunk{data, time.Now()})
	b.grown.Signal()
}

// oldest waits for a chunk, and returns when it was read.
func (b *backlog) oldest() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.chunks) == 0 {
		b.grown.Wait()
	}
	return b.chunks[0].read
}

// take removes all that was read up to a moment, so that one system call can pass it on.
func (b *backlog) take(upTo time.Time) (data net.Buffers, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.chunks) > 0 && !b.chunks[0].read.After(upTo) {
		data, ended = append(data, b.chunks[0].bytes), len(b.chunks[0].bytes) == 0
		b.chunks[0], b.chunks = chunk{}, b.chunks[1:]
	}
	return data, ended
}

// pump passes on from's bytes and then its end. It calls held with mu locked.
func (p *Proxy) pump(from, to net.Conn, held func() bool) {
	pending := &backlog{}
	pending.grown.L = &pending.mu
	p.pumps.Go(func() {
		defer pending.add(nil)
		buffer := make([]byte, 32<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			p.traffic.Add(int64(n))
			pending.add(bytes.Clone(buffer[:n]))
		}
	})
	defer to.Close()
	var timer alarm
	defer timer.close()
	for {
		oldest := pending.oldest()
		p.mu.Lock()
		for held() {
			p.changed.Wait()
		}
		// Only what has been read by now may pass, as the link may be held again at any moment.
		delay, open := p.fault.Delay, time.Now()
		p.mu.Unlock()
		timer.sleep(time.Until(oldest.Add(delay)))
		due := time.Now().Add(-delay)
		if due.After(open) {
			due = open
		}
		data, ended := pending.take(due)
		if _, err := data.WriteTo(to); err != nil {
			_ = from.Close()
		}
		if ended {
			return
		}
	}
}
