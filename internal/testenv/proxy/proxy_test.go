package proxy_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/proxy"
)

// The sender writes far more than the kernel buffers before the receiver reads any of it, so this
// would block if the link limited what is in flight.
func TestASlowLinkTakesAnyAmountAndDeliversItInOrder(t *testing.T) {
	const delay = 50 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	defer listener.Close()
	link := proxy.Start(t, listener.Addr().String())
	link.Set(proxy.Fault{Delay: delay})
	client, err := net.Dial("tcp", link.Address)
	testenv.Check(t, err)
	defer client.Close()
	server, err := listener.Accept()
	testenv.Check(t, err)
	defer server.Close()
	deadline := time.Now().Add(testenv.Patience)
	testenv.Check(t, client.SetDeadline(deadline))
	testenv.Check(t, server.SetDeadline(deadline))

	sent := bytes.Repeat([]byte(rand.Text()), 2<<20)
	_, err = client.Write(sent)
	testenv.Check(t, err)
	closed := time.Now()
	testenv.Check(t, client.Close())
	received := bytes.NewBuffer(make([]byte, 0, len(sent)+bytes.MinRead))
	_, err = io.Copy(received, server)
	testenv.Check(t, err)
	if took := time.Since(closed); took < delay {
		t.Errorf("the end arrived after %v, before the delay was over", took)
	}
	if !bytes.Equal(received.Bytes(), sent) || link.Traffic() != int64(len(sent)) {
		t.Errorf("sent %d bytes, but the link counted %d, and %d arrived or they differ", len(sent), link.Traffic(), received.Len())
	}
}
