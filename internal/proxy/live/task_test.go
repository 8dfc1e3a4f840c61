package live

import (
	"bufio"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A task answers with its name, and tells in the header Seen how the request
// reached it. It takes HTTP/1 and 2, TLS and the PROXY protocol on the same port.
type task struct {
	name, address string
	sick          atomic.Bool   // fails /health
	entered, hold chan struct{} // a request for …/slow announces itself and waits
	checked       atomic.Value  // how the last request for /health arrived
}

func newTask(t *testing.T, name string) *task { return newTaskAt(t, name, "127.0.0.1:0") }

func newTaskAt(t *testing.T, name, address string) *task {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skipf("cannot listen on %s: %v", address, err)
	}
	k := &task{name: name, address: listener.Addr().String(), entered: make(chan struct{}), hold: make(chan struct{})}
	server := &http.Server{Handler: k, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // the sniffer has taken TLS off
	go func() { _ = server.Serve(sniffer{listener}) }()
	t.Cleanup(func() { _ = server.Close() })
	return k
}

func (k *task) line(options ...string) string {
	return line(k.name, k.address, strings.Join(options, " "))
}

func (k *task) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	transport := fmt.Sprint(r.Context().Value(http.LocalAddrContextKey), " ", r.Proto, " from ", from)
	w.Header().Set("Seen", fmt.Sprint(transport, r.Header))
	switch {
	case r.URL.Path == "/health":
		if k.checked.Store(transport); k.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	case strings.HasSuffix(r.URL.Path, "/slow"):
		k.entered <- struct{}{}
		<-k.hold
	}
	_, _ = io.WriteString(w, k.name)
}

// occupy starts a request that the task holds. The result lets it finish.
func (k *task) occupy(r *rig, backend string) (finish func()) {
	result := make(chan error, 1)
	go func() { _, _, err := r.get("/" + backend + "/slow"); result <- err }()
	select {
	case <-k.entered:
	case err := <-result:
		r.t.Fatalf("the request did not reach %s: %v", k.name, err)
	}
	return func() {
		r.t.Helper()
		k.hold <- struct{}{}
		if err := <-result; err != nil {
			r.t.Fatalf("the request in flight failed: %v", err)
		}
	}
}

var certificates = sync.OnceValue(func() []tls.Certificate {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	return donor.TLS.Certificates
})

// writeCA returns a file with which a task's certificate can be verified.
func writeCA(t *testing.T) string {
	dir := testbed.Dir(t)
	testbed.WriteFile(t, dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificates()[0].Certificate[0]})))
	return filepath.Join(dir, "ca.pem")
}

// replyingPort opens a port that sends the first reply at once, and each of the others to a message.
func replyingPort(t *testing.T, replies ...string) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for _, reply := range replies {
				_, _ = io.WriteString(conn, reply)
				_, _ = conn.Read(make([]byte, 1024))
			}
			_ = conn.Close()
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

type sniffer struct{ net.Listener }

func (s sniffer) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	return &sniffed{Conn: conn}, err
}

// A sniffed connection unwraps itself on first use, and gives what it found as its local address.
type sniffed struct {
	net.Conn
	once  sync.Once
	inner io.ReadWriter
	found string
}

func (c *sniffed) Read(p []byte) (int, error)  { c.once.Do(c.unwrap); return c.inner.Read(p) }
func (c *sniffed) Write(p []byte) (int, error) { c.once.Do(c.unwrap); return c.inner.Write(p) }
func (c *sniffed) LocalAddr() net.Addr         { c.once.Do(c.unwrap); return &net.UnixAddr{Name: c.found} }

func (c *sniffed) unwrap() {
	in := bufio.NewReader(c.Conn)
	c.inner, c.found = buffered{c.Conn, in}, "tcp"
	if start, _ := in.Peek(5); string(start) == "PROXY" {
		_, _ = in.ReadString('\n')
		c.found += " proxy-v1"
	} else if string(start) == "\r\n\r\n\x00" {
		if header, err := in.Peek(16); err == nil {
			length, _ := in.Discard(16 + int(header[14])<<8 + int(header[15]))
			c.found += fmt.Sprint(" proxy-v2 of length ", length)
		}
	}
	if start, _ := in.Peek(1); string(start) == "\x16" {
		secure := tls.Server(buffered{c.Conn, in}, &tls.Config{Certificates: certificates(), NextProtos: []string{"h2", "http/1.1"}})
		_ = secure.Handshake()
		state := secure.ConnectionState()
		c.inner, c.found = secure, fmt.Sprint(c.found, " ", tls.VersionName(state.Version), " ",
			tls.CipherSuiteName(state.CipherSuite), " ", state.ServerName, " ", state.NegotiatedProtocol)
	}
}

type buffered struct {
	net.Conn
	in *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }
