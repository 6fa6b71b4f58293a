// Package proxy is a TCP link on loopback that tests and benchmarks can slow down or break.
package proxy

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Fault is the state of a link. The zero value is a healthy one. Like TCP, a link loses no bytes
// of a connection that survives: what a fault held up arrives late.
type Fault struct {
	HoldRequests, HoldReplies bool
	// Refuse closes each new connection at once.
	Refuse bool
	// Delay is added in each direction. It does not limit how much may be in flight.
	Delay time.Duration
}

// Silent lets nothing through, and closes nothing.
var Silent = Fault{HoldRequests: true, HoldReplies: true}

// Proxy forwards connections to one server.
type Proxy struct {
	// Address is where clients connect.
	Address  string
	target   string
	listener net.Listener
	traffic  atomic.Int64
	pumps    sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	fault   Fault
	closed  bool
	conns   map[net.Conn]struct{}
}

// Start forwards to target until the test ends.
func Start(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := Listen(target)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Listen forwards to target until [Proxy.Close].
func Listen(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), target: target, listener: listener, conns: map[net.Conn]struct{}{}}
	p.changed.L = &p.mu
	p.pumps.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.pumps.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Close ends every connection, and returns when the proxy has no goroutine left.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Reset()
	p.Set(Fault{})
	p.pumps.Wait()
}

// Traffic is how many bytes the proxy has received so far, from both sides.
func (p *Proxy) Traffic() int64 { return p.traffic.Load() }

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
