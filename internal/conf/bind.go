package conf

import (
	"net/netip"
	"strconv"
	"strings"
)

// Binds returns the TCP addresses that a section listens on. Unix sockets and
// host names are left out, since only HAProxy can tell where those lead.
func (s *Section) Binds() []netip.AddrPort {
	var binds []netip.AddrPort
	for args := range s.Directives("bind") {
		if len(args) == 0 {
			continue
		}
		for address := range strings.SplitSeq(args[0], ",") {
			binds = append(binds, ParseBind(address)...)
		}
	}
	return binds
}

// Binds returns the TCP addresses that the whole config listens on.
func (d *Document) Binds() []netip.AddrPort {
	var binds []netip.AddrPort
	for _, s := range d.Sections {
		if s.Kind == "frontend" || s.Kind == "listen" {
			binds = append(binds, s.Binds()...)
		}
	}
	return binds
}

// ParseBind reads one address of a `bind` line, which can name a range of ports.
func ParseBind(address string) []netip.AddrPort {
	family, rest, ok := strings.Cut(address, "@")
	if !ok {
		family, rest = "ipv4", address
	}
	colon := strings.LastIndexByte(rest, ':')
	if colon < 0 || !strings.HasPrefix(family, "ip") && !strings.HasPrefix(family, "tcp") {
		return nil
	}
	host := strings.Trim(rest[:colon], "[]")
	switch {
	case host == "localhost":
		host = "127.0.0.1"
	case (host == "" || host == "*") && strings.HasSuffix(family, "6"):
		host = "::"
	case host == "" || host == "*":
		host = "0.0.0.0"
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return nil
	}
	from, to, isRange := strings.Cut(rest[colon+1:], "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(from, 10, 16)
	last, err2 := strconv.ParseUint(to, 10, 16)
	if err1 != nil || err2 != nil {
		return nil
	}
	var binds []netip.AddrPort
	for port := first; port <= last; port++ {
		binds = append(binds, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return binds
}

// Overlap reports whether one connection could match both addresses.
func Overlap(a, b netip.AddrPort) bool {
	x, y := a.Addr(), b.Addr()
	return a.Port() == b.Port() && (x == y || x.Is4() == y.Is4() && (x.IsUnspecified() || y.IsUnspecified()))
}
