package kubetest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"sync"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func etcdCommand(t testing.TB, dir, url string) *exec.Cmd {
	t.Helper()
	peer := "http://" + Address(t)
	return exec.Command(testbed.Program(t, "etcd", "TEST_ETCD"), "--data-dir", dir, "--unsafe-no-fsync",
		"--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
}

// Etcd starts an etcd for one test, and returns its address.
func Etcd(t testing.TB) string {
	t.Helper()
	address := Address(t)
	Start(t, etcdCommand(t, testbed.Dir(t), "http://"+address))
	AwaitOK(t, "http://"+address+"/health")
	return address
}

// Vulcand starts a vulcand for one test, and returns the address that it serves on.
// To it, every service is at 127.0.0.1.
func Vulcand(t testing.TB, etcd string, flags ...string) string {
	t.Helper()
	port, apiPort := testbed.Port(t), testbed.Port(t)
	Start(t, exec.Command(testbed.Program(t, "vulcand-loopback", "TEST_VULCAND"), append(flags,
		"-etcd=http://"+etcd, "-etcdKey=/vulcand", "-interface=127.0.0.1", "-apiInterface=127.0.0.1",
		fmt.Sprint("-port=", port), fmt.Sprint("-apiPort=", apiPort))...))
	AwaitOK(t, fmt.Sprintf("http://127.0.0.1:%d/v2/status", apiPort))
	return fmt.Sprint("127.0.0.1:", port)
}

// AwaitOK waits until a URL answers with status 200.
func AwaitOK(t testing.TB, url string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", url, response.Status)
		}
		return nil
	})
}

// A Link passes connections on to a server until it is cut.
type Link struct {
	Address string

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// NewLink returns a link to a server.
func NewLink(t testing.TB, server string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); l.Cut() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			l.pass(client, server)
		}
	}()
	return l
}

func (l *Link) pass(client net.Conn, address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.cut {
		if server, err := net.Dial("tcp", address); err == nil {
			l.conns = append(l.conns, client, server)
			go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
			go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
			return
		}
	}
	_ = client.Close()
}

// Cut ends all connections, and each new one until Restore.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.cut, l.conns = true, nil
}

// Restore lets connections through again.
func (l *Link) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}
