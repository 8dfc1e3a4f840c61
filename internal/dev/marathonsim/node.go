package marathonsim

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

// A Node is one Marathon process: the leader, or a follower that passes calls on to
// the leader and redirects subscribers to it.
type Node struct {
	sim  *Sim
	addr netip.AddrPort

	server     *server // nil while stopped
	plain      *server // the HTTP port of a node with TLS, or nil
	stale      *Sim    // answers its reads, or nil
	release    func()  // frees the address of a stopped node
	leaderless bool
	requests   map[Kind]int
}

// AddNode starts a follower on a loopback address, with or without a port. On an
// address such as 127.0.0.2, its redirect to the leader goes to another host, and it
// takes the first node's port if that is free, as in a real cluster.
func (s *Sim) AddNode(address string) (*Node, error) {
	addr, err := loopback(cmp.Or(address, "127.0.0.1"))
	if err != nil {
		return nil, err
	}
	n := &Node{sim: s, requests: map[Kind]int{}}
	err = s.locked(func() error {
		if err := n.listen(addr); err != nil {
			return err
		}
		s.nodes, s.leader = append(s.nodes, n), cmp.Or(s.leader, n)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Node) listen(addr netip.AddrPort) (err error) {
	s, handler := n.sim, http.HandlerFunc(n.serve)
	if addr.Port() == 0 && len(s.nodes) > 0 && addr.Addr() != s.nodes[0].addr.Addr() {
		n.server, _ = s.serveAPI(netip.AddrPortFrom(addr.Addr(), s.nodes[0].addr.Port()), handler)
	}
	if n.server == nil {
		if n.server, err = s.serveAPI(addr, handler); err != nil {
			return err
		}
	}
	n.addr = n.server.addr
	if !s.opts.TLS || s.opts.DisableHTTP {
		return nil
	}
	listener, err := s.ca.listen(netip.AddrPortFrom(addr.Addr(), 0), false)
	if err != nil {
		n.close()
		return err
	}
	n.plain = s.serve(listener, http.HandlerFunc(n.servePlain))
	return nil
}

func loopback(address string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = address, "0"
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || !addr.Addr().IsLoopback() {
		return addr, fmt.Errorf("listen on %q: want a loopback address such as 127.0.0.1:8080", address)
	}
	return addr, nil
}

func (s *Sim) serveAPI(addr netip.AddrPort, handler http.Handler) (*server, error) {
	listener, err := s.ca.listen(addr, s.opts.TLS)
	if err != nil {
		return nil, err
	}
	return s.serve(listener, s.metered(handler)), nil
}

func (s *Sim) origin(addr netip.AddrPort) string {
	if s.opts.TLS {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// advertised returns the address under which the other nodes know this one.
func (n *Node) advertised() *url.URL {
	origin := &url.URL{Scheme: "http", Host: n.addr.String()}
	switch {
	case n.plain != nil:
		origin.Host = n.plain.addr.String()
	case n.sim.opts.TLS:
		origin.Scheme = "https"
	}
	return origin
}

// URL returns the node's URL, base path included.
func (n *Node) URL() string { return n.sim.origin(n.addr) + n.sim.opts.BasePath }

// Stop cuts the node's connections and refuses new ones. If it is the leader, the
// others answer 502 until it starts again or another is elected.
func (n *Node) Stop() {
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	if n.server != nil {
		n.close()
		n.release = reserve(n.addr)
	}
}

func (n *Node) close() {
	if n.server != nil {
		n.server.close()
		n.sim.disconnectAll(n)
	}
	if n.release != nil {
		n.release()
	}
	n.server, n.release = nil, nil
}

// reserve binds an address without listening, so that connections are refused and
// the kernel gives the port to no one else. Failing only makes a clash possible.
func reserve(addr netip.AddrPort) (release func()) {
	family := syscall.AF_INET6
	var sockaddr syscall.Sockaddr = &syscall.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
	if addr.Addr().Is4() {
		family, sockaddr = syscall.AF_INET, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil
	}
	syscall.CloseOnExec(fd)
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	_ = syscall.Bind(fd, sockaddr)
	return func() { _ = syscall.Close(fd) }
}

// Start brings a stopped node back on the same address.
func (n *Node) Start() error {
	// A child that the program is forking holds the old listener until it execs.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		err := n.sim.locked(func() (err error) {
			if n.server == nil {
				n.close()
				n.server, err = n.sim.serveAPI(n.addr, http.HandlerFunc(n.serve))
			}
			return err
		})
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return err
		}
	}
}

// SetLeaderless sets whether the node knows no leader, and therefore answers
// 502.
func (n *Node) SetLeaderless(leaderless bool) {
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	if n.leaderless = leaderless; leaderless {
		n.sim.disconnectAll(n)
	}
}

// Leader returns the leading node, which at first is the one that Start made.
func (s *Sim) Leader() *Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

// Elect makes a node the leader, which may be the present one. Streams close,
// and all health and readiness results are empty until [Sim.RestoreResults] or
// until they are set again. A deployment that waits for such a result stalls
// until then.
func (s *Sim) Elect(n *Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader = n
	s.disconnectAll(nil)
	for _, t := range s.tasks {
		for i := range t.health {
			t.health[i].reported = false
		}
		t.readiness.reported = false
		t.workload.touch()
	}
}

// RestoreResults brings back what an election emptied. No event tells of it, as with
// checks that Mesos runs.
func (s *Sim) RestoreResults() {
	_ = s.locked(func() error {
		affected := map[*workload]bool{}
		for _, t := range s.tasks {
			for i, r := range t.health {
				t.health[i].reported = r.known
			}
			t.readiness.reported = t.readiness.known
			affected[t.workload] = true
		}
		for w := range affected {
			s.reconcile(w)
		}
		return nil
	})
}
