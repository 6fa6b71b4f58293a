// Package proxy is a TCP link on loopback that tests can break.
package proxy

import (
	"net"
	"sync"
	"testing"
	"time"
)

// Fault is the state of a link. The zero value is a healthy one. Like TCP, a link loses no bytes
// of a connection that survives: what a fault held up arrives late.
type Fault struct {
	HoldRequests, HoldReplies bool
	// Refuse closes each new connection at once.
	Refuse bool
	// Delay is added in each direction.
	Delay time.Duration
}

// Silent lets nothing through, and closes nothing.
var Silent = Fault{HoldRequests: true, HoldReplies: true}

// Proxy forwards connections to one server.
type Proxy struct {
	// Address is where clients connect.
	Address string
	target  string
	pumps   sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	fault   Fault
	closed  bool
	conns   map[net.Conn]struct{}
}

// Start forwards to target until the test ends.
func Start(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{Address: listener.Addr().String(), target: target, conns: map[net.Conn]struct{}{}}
	p.changed.L = &p.mu
	p.pumps.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.pumps.Go(func() { p.serve(client) })
		}
	})
	tb.Cleanup(func() {
		_ = listener.Close()
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.Reset()
		p.Set(Fault{})
		p.pumps.Wait()
	})
	return p
}

// Set applies to open connections and to later ones.
func (p *Proxy) Set(f Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	p.changed.Broadcast()
}

// Reset closes the open connections, and so drops whatever is being held up.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	closed := p.closed || p.fault.Refuse
	p.conns[client], p.conns[server] = struct{}{}, struct{}{}
	p.mu.Unlock()
	if !closed {
		var directions sync.WaitGroup
		directions.Go(func() { p.pump(client, server, func() bool { return p.fault.HoldRequests }) })
		directions.Go(func() { p.pump(server, client, func() bool { return p.fault.HoldReplies }) })
		directions.Wait()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, client)
	delete(p.conns, server)
}

type chunk struct {
	bytes []byte
	read  time.Time
}

// pump passes on from's bytes and then its end. It calls held with mu locked.
func (p *Proxy) pump(from, to net.Conn, held func() bool) {
	chunks := make(chan chunk, 1024)
	p.pumps.Go(func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now()}
			if err != nil {
				return
			}
		}
	})
	defer to.Close()
	for c := range chunks {
		p.mu.Lock()
		for held() {
			p.changed.Wait()
		}
		due := c.read.Add(p.fault.Delay)
		p.mu.Unlock()
		time.Sleep(time.Until(due))
		if _, err := to.Write(c.bytes); err != nil {
			_ = from.Close()
		}
	}
}
