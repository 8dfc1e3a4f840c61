package marathonsim

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A server is an HTTP server on one loopback port.
type server struct {
	http     http.Server
	listener net.Listener
	addr     netip.AddrPort
}

func (s *Sim) serve(listener net.Listener, handler http.Handler) *server {
	return s.serveWith(nil, listener, handler)
}

func (s *Sim) serveWith(protocols *http.Protocols, listener net.Listener, handler http.Handler) *server {
	srv := &server{listener: listener, addr: listener.Addr().(*net.TCPAddr).AddrPort()}
	srv.http.Handler, srv.http.Protocols = handler, protocols
	srv.http.ErrorLog = log.New(io.Discard, "", 0) // health checks hang up in mid-handshake
	s.running.Go(func() { _ = srv.http.Serve(listener) })
	return srv
}

// close cuts every connection. The port is free when it returns.
func (srv *server) close() {
	_ = srv.http.Close()
	_ = srv.listener.Close() // Serve may not have taken it over yet
}

func (srv *server) drain() { _ = srv.http.Shutdown(context.Background()) }

func (t *task) unplug() {
	for _, srv := range t.servers {
		srv.close()
	}
}

// agentAddress reads an address, a name or name=address.
func agentAddress(agent string) (host string, ip netip.Addr) {
	if name, address, ok := strings.Cut(agent, "="); ok {
		ip, _ = netip.ParseAddr(address)
		return name, ip
	}
	if ip, err := netip.ParseAddr(agent); err == nil {
		return agent, ip
	}
	return agent, netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// deadAddress returns a new address in 127.128.0.0/9, where no task listens.
func (s *Sim) deadAddress() netip.Addr {
	s.addresses++
	n := s.addresses
	return netip.AddrFrom4([4]byte{127, 128 + byte(n/250/256%127), byte(n / 250), byte(1 + n%250)})
}

// containerAddress is random, because simulators side by side use the same container ports.
func containerAddress() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(2 + rand.IntN(126)), byte(rand.IntN(256)), byte(1 + rand.IntN(254))})
}

// plug places the task on an agent and starts the servers behind its ports.
func (s *Sim) plug(t *task) error {
	b := t.spec.behaviour
	var agent netip.Addr
	t.host, agent = agentAddress(b.Agents[t.workload.launched%len(b.Agents)])
	if b.Listeners == NoListeners {
		agent = s.deadAddress()
		t.host = agent.String()
	}
	for b.Listeners == SharedListeners && slices.ContainsFunc(t.workload.tasks, func(other *task) bool { return other.slot == t.slot }) {
		t.slot++
	}
	t.ip, t.hostPorts, t.addrs = agent, make([]int, len(t.spec.ports)), make([]string, len(t.spec.ports))
	for i, p := range t.spec.ports {
		if !p.onHost {
			continue
		}
		addr, err := s.openHostPort(t, i, netip.AddrPortFrom(agent, uint16(p.host)))
		if err != nil {
			return err
		}
		t.hostPorts[i], t.addrs[i] = int(addr.Port()), addr.String()
	}
	switch t.spec.mode {
	case Host:
	case Bridge:
		t.ip = s.deadAddress() // as on a real bridge, it cannot be reached from outside
	default:
		return s.openContainerPorts(t)
	}
	return nil
}

// A sharedSlot names a server that tasks of different apps use together.
type sharedSlot struct {
	agent      netip.Addr
	slot, port int
}

func (s *Sim) openHostPort(t *task, index int, addr netip.AddrPort) (netip.AddrPort, error) {
	switch t.spec.behaviour.Listeners {
	case NoListeners:
		return netip.AddrPortFrom(addr.Addr(), uint16(31000+index)), nil
	case SharedListeners:
		key := sharedSlot{addr.Addr(), t.slot, index}
		if s.shared[key] == nil {
			listener, err := net.Listen("tcp", addr.String())
			if err != nil {
				return addr, err
			}
			s.shared[key] = s.serve(listener, s.echo(&task{spec: &spec{}, process: &process{program: &program{}}}, index))
		}
		return s.shared[key].addr, nil
	}
	if addr.Port() != 0 {
		return s.open(t, index, addr)
	}
	if freed, found := s.takeFreedPort(t, addr.Addr()); found {
		if reused, err := s.open(t, index, freed); err == nil { // the kernel may have given it away
			return reused, nil
		}
	}
	if s.opts.HostPort != nil {
		addr = netip.AddrPortFrom(addr.Addr(), uint16(s.opts.HostPort()))
	}
	return s.open(t, index, addr)
}

// A freedPort is a host port of a task that has ended.
type freedPort struct {
	addr  netip.AddrPort
	appID string
}

func (s *Sim) takeFreedPort(t *task, agent netip.Addr) (netip.AddrPort, bool) {
	for i, freed := range slices.Backward(s.freed) {
		if freed.addr.Addr() == agent && freed.appID != t.spec.id {
			s.freed = slices.Delete(s.freed, i, i+1)
			return freed.addr, true
		}
	}
	return netip.AddrPort{}, false
}

func (s *Sim) freeHostPorts(t *task) {
	for _, srv := range t.servers {
		if s.opts.ReusePorts && slices.Contains(t.hostPorts, int(srv.addr.Port())) {
			s.freed = append(s.freed, freedPort{srv.addr, t.spec.id})
		}
	}
}

func (s *Sim) openContainerPorts(t *task) error {
	t.ip = containerAddress()
	for i, p := range t.spec.ports {
		port := p.container
		if port == 0 {
			port = t.hostPorts[i]
		}
		addr := netip.AddrPortFrom(t.ip, uint16(port))
		t.addrs[i] = addr.String()
		// A TCP and a UDP mapping may name the same port.
		if t.spec.behaviour.Listeners == NoListeners || slices.Contains(t.addrs[:i], t.addrs[i]) {
			continue
		}
		if _, err := s.open(t, i, addr); err != nil {
			return fmt.Errorf("%w (a container port is bound for real: use a free one above 1023)", err)
		}
	}
	return nil
}

func (s *Sim) open(t *task, index int, addr netip.AddrPort) (netip.AddrPort, error) {
	var protocols http.Protocols
	var alpn []string
	if slices.Contains(t.spec.behaviour.HTTP2Ports, index) {
		protocols.SetHTTP2(true)
		protocols.SetUnencryptedHTTP2(true)
		alpn = []string{"h2"}
	} else {
		protocols.SetHTTP1(true)
	}
	listener, err := s.ca.listen(addr, t.spec.speaksTLS(index), alpn...)
	if err != nil {
		return addr, err
	}
	srv := s.serveWith(&protocols, listener, s.echo(t, index))
	t.servers = append(t.servers, srv)
	return srv.addr, nil
}
